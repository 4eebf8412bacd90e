package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"
	"golang.org/x/crypto/bcrypt"
	"gorm.io/gorm"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglegin"
)

var (
	errBadRequest = errors.New("the request is malformed")
	errBadLogin   = errors.New("the name or the password is wrong")
	errSoldOut    = errors.New("the product is not in stock")
)

type shop struct {
	db         *gorm.DB
	partner    *http.Client
	partnerURL string
}

func (s *shop) router(gate *waggle.Gate) http.Handler {
	router := gin.New()
	// What comes before the gate also runs for a request that it refuses.
	router.Use(gin.Recovery(), writeErrors, wagglegin.Config{
		Targets: map[string]time.Duration{"GET /products/:id": 50 * time.Millisecond, "POST /orders": 200 * time.Millisecond},
	}.Middleware(gate))
	router.GET("/healthz", func(*gin.Context) {}) // the gate lets probes past
	router.GET("/products/:id", respond(s.product))
	router.GET("/products/:id/shipping", respond(s.shipping))
	router.POST("/orders", respond(s.order))
	router.POST("/login", respond(s.login))
	return router
}

// respond writes a handler's result as JSON, or leaves its error to writeErrors.
func respond[T any](handler func(*gin.Context) (T, error)) gin.HandlerFunc {
	return func(c *gin.Context) {
		result, err := handler(c)
		if err != nil {
			c.Status(statusOf(err)) // so that the gate can tell the client's faults from ours
			_ = c.Error(err)
			return
		}
		c.JSON(http.StatusOK, result)
	}
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, errBadRequest):
		return http.StatusBadRequest
	case errors.Is(err, errBadLogin):
		return http.StatusUnauthorized
	case errors.Is(err, gorm.ErrRecordNotFound):
		return http.StatusNotFound
	case errors.Is(err, errSoldOut):
		return http.StatusConflict
	case errors.Is(err, waggle.ErrOverloaded): // from the database's gate
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// writeErrors gives every error the same form, the gate's refusals among them.
func writeErrors(c *gin.Context) {
	if c.Next(); len(c.Errors) == 0 || c.Writer.Written() {
		return
	}
	status := c.Writer.Status()
	if status >= http.StatusInternalServerError {
		slog.Error("a request failed", "route", c.FullPath(), "error", c.Errors.Last())
	}
	c.JSON(status, gin.H{"error": http.StatusText(status)})
}

// query passes on the request's context, which makes a query as urgent as its request.
func (s *shop) query(c *gin.Context) *gorm.DB { return s.db.WithContext(c.Request.Context()) }

func (s *shop) product(c *gin.Context) (p product, err error) {
	id, err := strconv.Atoi(c.Param("id"))
	if err != nil {
		return p, errBadRequest
	}
	err = s.query(c).First(&p, id).Error
	return p, err
}

type rate struct {
	Cents int `json:"cents"`
}

// shipping holds no slot while it waits, so a slow partner slows no other route.
func (s *shop) shipping(c *gin.Context) (r rate, err error) {
	p, err := s.product(c)
	if err != nil {
		return r, err
	}
	request, err := http.NewRequestWithContext(c.Request.Context(), http.MethodGet, fmt.Sprint(s.partnerURL, "/rates?grams=", p.Grams), nil)
	if err != nil {
		return r, err
	}
	response, err := s.partner.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return r, fmt.Errorf("the partner answered %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&r)
	return r, err
}

func (s *shop) order(c *gin.Context) (o order, err error) {
	if c.ShouldBindJSON(&o) != nil || o.ID != 0 {
		return o, errBadRequest
	}
	err = s.query(c).Transaction(func(tx *gorm.DB) error {
		taken := tx.Model(&product{ID: o.ProductID}).Where("stock > 0").Update("stock", gorm.Expr("stock - 1"))
		if taken.Error != nil {
			return taken.Error
		}
		if taken.RowsAffected == 0 {
			return errSoldOut
		}
		return tx.Create(&o).Error
	})
	return o, err
}

type login struct {
	Name     string `json:"name"`
	Password string `json:"password,omitempty"`
}

// login only checks the password. A real shop would go on to start a session.
func (s *shop) login(c *gin.Context) (login, error) {
	var given login
	if c.ShouldBindJSON(&given) != nil {
		return login{}, errBadRequest
	}
	var u user
	if err := s.query(c).Find(&u, "name = ?", given.Name).Error; err != nil {
		return login{}, err
	}
	if bcrypt.CompareHashAndPassword(u.PasswordHash, []byte(given.Password)) != nil {
		return login{}, errBadLogin
	}
	return login{Name: u.Name}, nil
}
