# Run `sqlc generate` here after changing the schema or the queries.
version: "2"
sql:
  - engine: postgresql
    schema: schema.sql
    queries: queries.sql
    gen:
      go: { package: shopsql, out: shopsql, emit_prepared_queries: true }
  - engine: postgresql
    schema: schema.sql
    queries: [queries.sql, queries_pgx.sql]
    gen:
      go: { package: shoppgx, out: shoppgx, sql_package: pgx/v5 }
