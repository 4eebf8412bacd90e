// Package wagglenats runs stages across machines, on NATS.
//
// Every process declares the same stages on its [Node], and joins them as it
// would local ones. [Config.Runs] says which of them it runs:
//
//	node, err := wagglenats.Join(ctx, rt, wagglenats.Config{URL: url, Runs: []string{"stock"}})
//	parse := wagglenats.Shared(node, "parse", stage.Each(parseOrder), stage.Config{})
//	stock := wagglenats.Partitioned(node, "stock", Order.SKU, newShelf, stage.Config{})
//
//	order, err := stage.Then(parse, stock).Call(ctx, body)
//
// An operation runs at most once. If its error matches [stage.ErrOutcomeUnknown]
// it may have run, and any other error is as certain as a local one. [Durable]
// runs work at least once instead.
//
// # How it works
//
// Each stage has a table in JetStream's key-value store, which says what nodes
// run it and who owns each partition. Its members rewrite it by compare and
// swap, and each write renews the writer's lease. A caller reads the table, and
// keeps a link to each member's host: a stream of bytes in NATS messages, which
// carries operations one way and outcomes the other, and has a bounded credit.
//
// On the sending side, an operation is a call. It waits in a route's backlog,
// and is written to a peer's link. On the receiving side, a session reads it as
// a request, and the host passes it to the stage, under an ownership if that is
// partitioned. A durable job goes from a producer through a queue's streams to
// a worker, as a delivery.
package wagglenats
