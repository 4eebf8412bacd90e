package wagglegin

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/waggle/waggle/internal/exchange"
)

// An admission is the context of an admitted request. Gin's HandleContext routes a request
// again with a new writer and no keys, so only this can lead back to the slot that it holds.
type admission struct {
	context.Context
	key      *admissionKey
	response exchange.Detacher
}

type admissionKey gin.Context

func (a *admission) Value(key any) any {
	if key == a.key {
		return a
	}
	return a.Context.Value(key)
}

// leaveEarlierRoute frees the slots of a request that has been routed again, which then enters as its new route.
func (m *middleware) leaveEarlierRoute(c *gin.Context) {
	if _, sameRoute := c.Get(m.contextKey); sameRoute {
		return
	}
	key := (*admissionKey)(c)
	for a, ok := c.Request.Context().Value(key).(*admission); ok; a, ok = a.Context.Value(key).(*admission) {
		a.response.Detach()
	}
}
