package serving

import "testing"

func TestWithHost(t *testing.T) {
	for addr, want := range map[string]string{
		":8080": "127.0.0.1:8080", "8080": "127.0.0.1:8080", ":http": "127.0.0.1:http", "[]:80": "127.0.0.1:80",
		"0.0.0.0:80": "0.0.0.0:80", "[::]:80": "[::]:80", "localhost:80": "localhost:80", "localhost": "localhost",
	} {
		if got := WithHost(addr); got != want {
			t.Errorf("%s: got %s, want %s", addr, got, want)
		}
	}
}
