package main

import (
	"strings"
	"testing"
	"time"
)

func TestEveryServerDoesTheWorkThatWasSimulated(t *testing.T) {
	c := scaled(100)
	c.Requests, c.Flip = 30, time.Hour
	rows, err := compare(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	for i, r := range rows {
		w := c.Workload(c.Settings[i/3], r.P, 0)
		var service time.Duration
		for n := range c.Requests {
			service += (w.Length(n, 0, 0) + w.Length(n, 1, 0)) / time.Duration(c.Requests)
		}
		for j, got := range r.measured {
			if got < service {
				t.Errorf("%s at load %v, p = %v: sojourn time %v, but service alone takes %v", allocations[j].Name, r.load, r.P, got, service)
			}
		}
	}
	if table := markdown(rows); len(rows) != 6 || strings.Count(table, "flip") != 2 {
		t.Errorf("the table is:\n%s", table)
	}
}
