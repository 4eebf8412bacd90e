# Each key is one of the proxy's flags. The address to listen on is in waggle.socket.
to: http://127.0.0.1:8000
admin: 9090
trust_forwarded: 127.0.0.1
