package main

import (
	"golang.org/x/crypto/bcrypt"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

type product struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Grams int    `json:"grams"`
	Stock int    `json:"stock"`
}

type order struct {
	ID        int `json:"id"`
	ProductID int `json:"product_id" binding:"required"`
}

type user struct {
	Name         string `gorm:"primaryKey"`
	PasswordHash []byte
}

// createTables also adds a product and a user to try the shop with, unless they are there.
func createTables(db *gorm.DB) error {
	if err := db.AutoMigrate(&product{}, &order{}, &user{}); err != nil {
		return err
	}
	hash, err := bcrypt.GenerateFromPassword([]byte("demo"), bcrypt.DefaultCost)
	if err != nil {
		return err
	}
	if err := db.Clauses(clause.OnConflict{DoNothing: true}).Create(&user{"demo", hash}).Error; err != nil {
		return err
	}
	return db.Clauses(clause.OnConflict{DoNothing: true}).Create(&product{ID: 1, Name: "Honey", Grams: 450, Stock: 2}).Error
}
