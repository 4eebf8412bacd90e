module github.com/waggle/waggle/sim

go 1.26.0

require (
	github.com/waggle/waggle v0.0.0-20270105172816-2ff32138602a
	gonum.org/v1/gonum v0.17.0
)
