CREATE TABLE products (
	sku         integer PRIMARY KEY,
	name        text NOT NULL,
	description text NOT NULL,
	category    text NOT NULL,
	cents       integer NOT NULL
);

CREATE TABLE stock (
	sku      integer PRIMARY KEY REFERENCES products,
	opening  integer NOT NULL,
	quantity integer NOT NULL CHECK (quantity >= 0)
);

-- Last year's, which no longer change. A foreign key would only slow the loading.
CREATE TABLE sales (
	week     integer NOT NULL,
	line     integer NOT NULL,
	sku      integer NOT NULL,
	quantity integer NOT NULL,
	PRIMARY KEY (week, line)
);

CREATE TABLE orders (
	id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	reference text NOT NULL UNIQUE,
	sku       integer NOT NULL REFERENCES products,
	quantity  integer NOT NULL CHECK (quantity > 0)
);

-- This makes an order, or a batch of them, one statement.
CREATE FUNCTION take_stock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	UPDATE stock SET quantity = quantity - new.quantity WHERE sku = new.sku;
	RETURN NULL;
END $$;

CREATE TRIGGER take_stock AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION take_stock();
