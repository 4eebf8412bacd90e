production:
  adapter: mysql2
  socket: "{{STATE}}/db.sock"
  database: app
  username: root
  encoding: utf8mb4
  variables:
    tx_isolation: READ-COMMITTED
