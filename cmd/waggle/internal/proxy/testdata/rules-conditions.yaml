routes:
  GET /index.php:
    - query: {action: [history, info], page: 01}
      class: first history
    - query: {action: [history, info]}
      class: history
      target: 2s
    - query:
        search:
      headers: {x-client: mobile app}
      class: mobile search
  /index.php:
    query: {title: Café au lait}
    class: coffee
  /:
    - headers: {X-Client: }
      class: client
    - class: rest
