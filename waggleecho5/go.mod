module github.com/waggle/waggle/waggleecho5

go 1.26.0

require (
	github.com/labstack/echo/v5 v5.3.1
	github.com/waggle/waggle v0.0.0-20270105202338-c9f7f722328a
)

require golang.org/x/time v0.15.0 // indirect
