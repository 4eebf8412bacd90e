CREATE TABLE products (
	sku         INTEGER PRIMARY KEY,
	name        TEXT NOT NULL,
	description TEXT NOT NULL,
	category    TEXT NOT NULL,
	cents       INTEGER NOT NULL
);

CREATE TABLE stock (
	sku      INTEGER PRIMARY KEY REFERENCES products,
	opening  INTEGER NOT NULL,
	quantity INTEGER NOT NULL CHECK (quantity >= 0)
);

-- Last year's, which no longer change.
CREATE TABLE sales (
	week     INTEGER NOT NULL,
	line     INTEGER NOT NULL,
	sku      INTEGER NOT NULL REFERENCES products,
	quantity INTEGER NOT NULL,
	PRIMARY KEY (week, line)
) WITHOUT ROWID;

CREATE TABLE orders (
	id        INTEGER PRIMARY KEY,
	reference TEXT NOT NULL UNIQUE,
	sku       INTEGER NOT NULL REFERENCES products,
	quantity  INTEGER NOT NULL CHECK (quantity > 0)
);

-- This makes an order one statement, which SQLite undoes by itself if it breaks
-- a constraint. So a batch needs no savepoints, and a lone order no BEGIN.
CREATE TRIGGER take_stock AFTER INSERT ON orders BEGIN
	UPDATE stock SET quantity = quantity - new.quantity WHERE sku = new.sku;
END;
