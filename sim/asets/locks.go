package asets

// locks are held from a transaction's first work to its end. An item has one
// writer, or any number of readers.
type locks struct {
	transactions []transaction
	holding      []bool    // by transaction
	holders      [][]int32 // by item; the last holds it, but others may have let go
}

func newLocks(transactions []transaction, items int) *locks {
	return &locks{transactions, make([]bool, len(transactions)), make([][]int32, items)}
}

// seize gives a transaction its lock, and calls abort for each that loses one.
func (l *locks) seize(id int32, abort func(int32)) {
	if l.holding[id] {
		return
	}
	t := &l.transactions[id]
	holders := l.holders[t.item]
	if len(holders) > 0 && (t.update || l.transactions[holders[0]].update) {
		for _, holder := range holders {
			if l.holding[holder] {
				l.holding[holder] = false
				abort(holder)
			}
		}
		holders = holders[:0]
	}
	l.holding[id], l.holders[t.item] = true, append(holders, id)
}

func (l *locks) release(id int32) {
	if l == nil {
		return
	}
	l.holding[id] = false
	holders := &l.holders[l.transactions[id].item]
	for n := len(*holders); n > 0 && !l.holding[(*holders)[n-1]]; n-- {
		*holders = (*holders)[:n-1]
	}
}
