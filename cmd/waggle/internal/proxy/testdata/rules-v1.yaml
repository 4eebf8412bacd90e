tenant_header: X-Tenant
shadow: true
routes:
  GET /search:
    target: 100ms
    weight: 2
  /users/<int:id>:
    target: 2s
    tenant: staff
  GET /posts/[id]:
    bypass: true
