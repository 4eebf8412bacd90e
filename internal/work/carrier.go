package work

import (
	"context"
	"sync/atomic"
)

// A carrier is a context that hides its request's, and has only values with string
// keys, as a *gin.Context does. Its adapter stores the admitted context under this key.
const carrierKey = "waggle.context"

// hasCarriers spares other programs a second walk of each context.
var hasCarriers atomic.Bool

// CarrierKey returns the key under which a carrier holds an admitted context.
// That context must have labels of its own, or a search for them could come back to it.
func CarrierKey() string {
	hasCarriers.Store(true)
	return carrierKey
}

// Value is ctx.Value for Waggle's own keys. It also looks inside a carrier.
func Value(ctx context.Context, key any) any {
	v := ctx.Value(key)
	if v == nil && hasCarriers.Load() {
		if carried, ok := ctx.Value(carrierKey).(context.Context); ok {
			return carried.Value(key)
		}
	}
	return v
}
