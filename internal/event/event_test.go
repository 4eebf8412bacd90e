package event

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestAgendaAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var agenda Agenda
	model := map[ID]time.Duration{}
	for range 20_000 {
		id := random.Int32N(200)
		_, there := model[id]
		if agenda.Has(id) != there {
			t.Fatalf("Has(%d) = %v", id, !there)
		}
		switch {
		case !there:
			model[id] = time.Duration(random.IntN(30))
			agenda.Add(id, model[id])
		case random.IntN(2) == 0:
			delete(model, id)
			agenda.Remove(id)
		default:
			delete(model, agenda.Pop())
		}
		want := slices.Min(append(slices.Collect(maps.Values(model)), Never))
		if agenda.Due() != want || want != Never && model[agenda.First()] != want {
			t.Fatalf("due at %v, want %v", agenda.Due(), want)
		}
	}
}

func TestProcessorSharesItsCores(t *testing.T) {
	p := NewProcessor(2)
	ends := func(id ID, at time.Duration) {
		t.Helper()
		if p.First() != id || p.Due() != at {
			t.Fatalf("job %d ends at %d, want job %d at %d", p.First(), p.Due(), id, at)
		}
	}
	p.Add(0, 100, 0)
	ends(0, 100) // one job cannot use two cores
	p.Add(1, 200, 40)
	p.Add(2, 300, 40)
	ends(0, 130)
	p.Remove(0, 130)
	ends(1, 270)
	p.Resize(1, 170)
	ends(1, 370)
}
