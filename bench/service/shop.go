package main

import (
	"context"
	"database/sql"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"
	_ "github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/crypto/bcrypt"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/waggle/waggle"
)

const (
	products   = 100_000
	exportRows = 20_000
	password   = "correct horse"
)

type product struct {
	ID      int
	Name    string
	Cents   int
	Updated time.Time
}

type order struct{ ID, ProductID int }

type user struct {
	ID   int
	Hash []byte
}

func fill(ctx context.Context, url string) error {
	db, err := sql.Open("pgx", url)
	if err != nil {
		return err
	}
	defer db.Close()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, fmt.Sprintf(`
		CREATE TABLE products AS SELECT i AS id, md5(i::text) AS name, i %% 9000 AS cents, now() AS updated FROM generate_series(1, %d) i;
		ALTER TABLE products ADD PRIMARY KEY (id);
		CREATE TABLE orders (id serial PRIMARY KEY, product_id int REFERENCES products);
		CREATE TABLE users AS SELECT 1 AS id, '\x%x'::bytea AS hash;
		ANALYZE`, products, hash))
	return err
}

// A shop is the same code on every side.
type shop struct {
	db         *gorm.DB
	partner    *http.Client
	partnerURL string
}

func newShop(s side, dbURL, partnerURL string) (http.Handler, error) {
	pool, err := s.openDB(dbURL)
	if err != nil {
		return nil, err
	}
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: pool}), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return nil, err
	}
	app := &shop{db, &http.Client{Transport: s.transport(), Timeout: time.Minute}, partnerURL}

	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	all, heavy := s.middleware()
	router.Use(all...)
	router.GET("/products/:id", app.handle(showProduct))
	router.POST("/orders/:id", app.handle(addOrder))
	router.GET("/quotes/:id", app.handle(app.quote))
	router.Group("", heavy...).POST("/login", app.handle(logIn)).GET("/exports/:id", app.handle(export))
	return router, nil
}

func (s *shop) handle(h func(c *gin.Context, db *gorm.DB, id int) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		id, _ := strconv.Atoi(c.Param("id")) // a login has none
		if err := h(c, s.db.WithContext(c.Request.Context()), id); err != nil {
			c.String(http.StatusInternalServerError, "%v", err)
		}
	}
}

func showProduct(c *gin.Context, db *gorm.DB, id int) error {
	var p product
	if err := db.First(&p, id).Error; err != nil {
		return err
	}
	c.JSON(http.StatusOK, p)
	return nil
}

func addOrder(c *gin.Context, db *gorm.DB, id int) error {
	o := order{ProductID: id}
	if err := db.Create(&o).Error; err != nil {
		return err
	}
	c.JSON(http.StatusCreated, o)
	return nil
}

func (s *shop) quote(c *gin.Context, db *gorm.DB, id int) error {
	request, err := http.NewRequestWithContext(c.Request.Context(), http.MethodGet, s.partnerURL, nil)
	if err != nil {
		return err
	}
	response, err := s.partner.Do(request)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	return showProduct(c, db, id)
}

func logIn(c *gin.Context, db *gorm.DB, _ int) error {
	given, err := c.GetRawData()
	if err != nil {
		return err
	}
	var u user
	if err := db.First(&u).Error; err != nil {
		return err
	}
	return bcrypt.CompareHashAndPassword(u.Hash, given)
}

func export(c *gin.Context, db *gorm.DB, id int) error {
	var all []product
	if err := db.Where("id > ?", id%(products-exportRows)).Order("id").Limit(exportRows).Find(&all).Error; err != nil {
		return err
	}
	w := csv.NewWriter(c.Writer)
	for i, p := range all {
		if i%1000 == 0 { // with no gate, this does nothing
			if err := waggle.Yield(c.Request.Context()); err != nil {
				return err
			}
		}
		if err := w.Write([]string{strconv.Itoa(p.ID), p.Name, strconv.Itoa(p.Cents), p.Updated.Format(time.RFC3339)}); err != nil {
			return err
		}
	}
	w.Flush()
	return w.Error()
}
