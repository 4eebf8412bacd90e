module github.com/waggle/waggle/sim

go 1.26.0

require (
	github.com/waggle/waggle v0.0.0-20270105195014-ab5d6d6cd97e
	gonum.org/v1/gonum v0.17.0
)
