module github.com/waggle/waggle

go 1.26.0

require (
	github.com/waggle/waggle/sim v0.0.0-20270102201956-91770c763db2
	golang.org/x/sys v0.20.0
)

require gonum.org/v1/gonum v0.17.0 // indirect
