package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

// Each node has a back end that takes so many calls at once, and so long for each.
const (
	slotsPerNode = 8
	workLength   = 10 * time.Millisecond
)

func sleepers(node *wagglenats.Node) (shared, partitioned stage.Flow[[]byte, []byte]) {
	slots := make(chan struct{}, slotsPerNode)
	sleep := stage.Each(func(_ context.Context, b []byte) ([]byte, error) {
		slots <- struct{}{}
		time.Sleep(workLength)
		<-slots
		return b, nil
	})
	return wagglenats.Shared(node, "shared", sleep, stage.Config{Limit: slotsPerNode}),
		wagglenats.Partitioned(node, "partitioned", binary.BigEndian.Uint64, func(stage.Partition) stage.Handler[[]byte, []byte] { return sleep }, stage.Config{})
}

func measureScale(l *lab) error {
	_, urls, err := l.startServers(1)
	if err != nil {
		return err
	}
	r := &nodeRole{Stages: "scale", URL: urls[0]}
	node, _, leave, err := l.joinAsCaller(r)
	if err != nil {
		return err
	}
	defer leave()
	shared, partitioned := sleepers(node)

	var rows []table.Row
	var alone [2]float64
	for nodes := 1; nodes <= 4; nodes++ {
		if _, _, err := l.start(role{Node: r}); err != nil {
			return err
		}
		if nodes == 3 {
			continue
		}
		row := table.Row{nodes}
		for i, f := range []stage.Flow[[]byte, []byte]{shared, partitioned} {
			rates := make([]float64, *rounds)
			for round := range rates {
				if rates[round], err = drive(f.Call, 256, 16); err != nil {
					return err
				}
			}
			if nodes == 1 {
				alone[i] = median(rates)
			}
			row = append(row, fmt.Sprintf("%.0f", median(rates)), fmt.Sprintf("%.0f%%", 100*median(rates)/alone[i]/float64(nodes)))
		}
		rows = append(rows, row)
	}
	printTable(table.Row{"Nodes", "Shared, calls/s", "Of linear", "Partitioned, calls/s", "Of linear"}, rows)
	return nil
}
