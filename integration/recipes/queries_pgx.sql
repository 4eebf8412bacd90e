-- name: CopyAuthors :copyfrom
INSERT INTO authors (name) VALUES ($1);

-- name: DeleteAuthors :batchexec
DELETE FROM authors WHERE name = $1;
