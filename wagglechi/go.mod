module github.com/waggle/waggle/wagglechi

go 1.26.0

require (
	github.com/go-chi/chi/v5 v5.1.0
	github.com/waggle/waggle v0.0.0-20270105202338-c9f7f722328a
)
