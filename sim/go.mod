module github.com/waggle/waggle/sim

go 1.26.0

require (
	github.com/waggle/waggle v0.0.0-20270105202338-c9f7f722328a
	gonum.org/v1/gonum v0.17.0
)
