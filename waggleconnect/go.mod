module github.com/waggle/waggle/waggleconnect

go 1.26.0

require (
	connectrpc.com/connect v1.17.0
	github.com/waggle/waggle v0.0.0-20270105202338-c9f7f722328a
	google.golang.org/protobuf v1.34.2
)
