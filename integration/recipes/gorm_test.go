package recipes_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
	_ "time/tzdata" // the machine may have no zones

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/internal/routertest"
	"github.com/waggle/waggle/wagglesql"
)

func openGORM(gate *waggle.Gate, dsn string, options ...gorm.Option) (*gorm.DB, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	zone, err := time.LoadLocation(cmp.Or(config.RuntimeParams["TimeZone"], config.RuntimeParams["timezone"]))
	if err != nil {
		return nil, err
	}
	connector := stdlib.GetConnector(*config, stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		conn.TypeMap().RegisterType(&pgtype.Type{Name: "timestamp", OID: pgtype.TimestampOID, Codec: &pgtype.TimestampCodec{ScanLocation: zone}})
		return nil
	}))
	return gorm.Open(postgres.New(postgres.Config{Conn: wagglesql.OpenDB(gate, connector)}), options...)
}

func closing(t *testing.T) func(*gorm.DB, error) *gorm.DB {
	return func(db *gorm.DB, err error) *gorm.DB {
		t.Helper()
		check(t, err)
		pool, err := db.DB()
		check(t, err)
		t.Cleanup(func() { check(t, pool.Close()) })
		return db
	}
}

func TestGORMKeepsItsTimeZone(t *testing.T) {
	noon := func(db *gorm.DB) string {
		var got struct {
			At   time.Time
			Zone string
		}
		check(t, db.Raw(`SELECT timestamp '2026-01-02 12:00' AS at, current_setting('TimeZone') AS zone`).Scan(&got).Error)
		return fmt.Sprint(got)
	}
	url := pgtest.Shared(t).URL()
	for _, setting := range []string{"", "&TimeZone=Asia/Tokyo", "&timezone=Europe/Vienna"} {
		want := noon(closing(t)(gorm.Open(postgres.Open(url + setting))))
		if got := noon(closing(t)(openGORM(waggle.NewGate(waggle.Config{}), url+setting))); got != want {
			t.Errorf("with %q the recipe reads %s, and GORM alone %s", setting, got, want)
		}

		pool, err := wagglesql.Open(waggle.NewGate(waggle.Config{}), "pgx", url+setting)
		check(t, err)
		if got := noon(closing(t)(gorm.Open(postgres.New(postgres.Config{Conn: pool})))); (got == want) != (setting == "") {
			t.Errorf("with %q and no recipe GORM reads %s, which is not what the manual says", setting, got)
		}
	}
}

type author struct {
	ID    int
	Name  string
	Books []book
}

type book struct {
	ID       int
	AuthorID int
	Title    string
}

func retitle(db *gorm.DB) error {
	undo := errors.New("undo")
	return db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Transaction(func(tx *gorm.DB) error { return errors.Join(tx.Delete(&book{ID: 1}).Error, undo) }); !errors.Is(err, undo) {
			return fmt.Errorf("the savepoint gave %w", err)
		}
		return tx.Model(&book{ID: 2}).Update("title", "Tanzsprache").Error
	})
}

func TestGORM(t *testing.T) {
	for name, prepare := range map[string]bool{"direct": false, "prepared": true} {
		t.Run(name, func(t *testing.T) {
			gate := waggle.NewGate(waggle.Config{})
			db := closing(t)(openGORM(gate, pgtest.Database(t), &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard}))
			for range 2 { // the second reads the columns' types back
				check(t, db.AutoMigrate(&author{}, &book{}))
			}
			named := db.WithContext(waggle.With(t.Context(), waggle.Work{Class: "add author"}))
			check(t, named.Create(&author{Name: "Frisch", Books: []book{{Title: "Bees"}, {Title: "Dances"}}}).Error)
			check(t, retitle(db))
			var got author
			check(t, db.Preload("Books", "title IN ?", []string{"Bees", "Tanzsprache"}).First(&got, "name = 'Frisch'").Error)
			if len(got.Books) != 2 {
				t.Errorf("got %+v", got)
			}
			wantClasses(t, gate, "add author", "transaction at recipes_test.retitle from recipes_test.TestGORM", `select * from "authors" where name = ?`)
		})
	}
}

func TestGORMReturnsARefusalAsItIs(t *testing.T) {
	db := closing(t)(openGORM(routertest.FullGate(t), pgtest.Shared(t).URL(), &gorm.Config{DisableAutomaticPing: true, Logger: logger.Discard}))
	for _, err := range []error{db.First(&author{}).Error, db.Create(&author{}).Error, retitle(db)} {
		if !errors.Is(err, waggle.ErrOverloaded) {
			t.Errorf("got %v", err)
		}
	}
}
