package main

import (
	"sync"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if !runChild() {
		m.Run()
	}
}

// The trials mostly wait, so they all run at once whatever -parallel says.
func TestEveryPromiseHoldsThroughEachFault(t *testing.T) {
	const jobs = 3000
	var trials sync.WaitGroup
	for _, fault := range faults {
		trials.Go(func() {
			t.Run(fault, func(t *testing.T) {
				v, err := trial{fault, jobs, 2 * time.Second}.run(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				if err := v.broken(); err != nil {
					t.Error(err)
				}
				if v.accepted != jobs || v.gap >= trialTimeout || fault != "server" && v.unknown == 0 {
					t.Errorf("the fault missed, or service did not resume: %+v", v)
				}
			})
		})
	}
	trials.Wait()
}
