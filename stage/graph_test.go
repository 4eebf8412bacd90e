package stage_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/waggle/waggle/stage"
)

func TestDiagramsShowDeclaredAndObservedFlows(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		disk, audit := shared(rt, "disk", echo()), exclusive(rt, "audit", echo())
		cache := byTens(rt, "cache", stage.Steps(func(ctx context.Context, op *stage.Op[int], n int) stage.Next {
			wantOK(t, audit.Send(ctx, n, nil))
			return joinOne(op, disk, n)
		}), stage.Config{Partitions: 8})
		parse := shared(rt, "parse", echo())
		stage.WaitsFor(parse, audit)
		call(bg, t, stage.Then(parse, cache), 1).is(1)

		wantEqual(t, "Mermaid", rt.Mermaid(), `flowchart LR
  s0["disk<br>shared"]
  s1["audit<br>exclusive"]
  s2["cache<br>8 partitions"]
  s3["parse<br>shared"]
  s2 -.->|spawns| s0
  s2 -.->|sends| s1
  s3 -.->|calls| s1
  s3 --> s2
`)
		wantEqual(t, "DOT", rt.DOT(), `digraph stages {
  rankdir=LR;
  node [shape=box];
  s0 [label=<disk<br/>shared>];
  s1 [label=<audit<br/>exclusive>];
  s2 [label=<cache<br/>8 partitions>];
  s3 [label=<parse<br/>shared>];
  s2 -> s0 [style=dotted, label="spawns"];
  s2 -> s1 [style=dotted, label="sends"];
  s3 -> s1 [style=dotted, label="calls"];
  s3 -> s2;
}
`)
	})
}

func TestANameStaysTextInADiagram(t *testing.T) {
	rt := newRuntime(t, stage.RuntimeConfig{})
	shared(rt, `é "]<b>#\N`, echo())
	for diagram, want := range map[string]string{
		rt.Mermaid(): `["é #34;#93;#60;b#62;#35;#92;N<br>`,
		rt.DOT():     `<é &#34;]&lt;b&gt;#\\N<br/>`,
	} {
		if !strings.Contains(diagram, want) {
			t.Errorf("want %s in\n%s", want, diagram)
		}
	}
}

func TestCheckReportsOnlyWaitsThatMayNeverEnd(t *testing.T) {
	steps := stepping(func(op *stage.Op[int], n int) stage.Next { return op.Done(n, nil) })
	for name, c := range map[string]struct {
		declare func(*stage.Runtime) flow
		endless bool
	}{
		"shared":      {func(rt *stage.Runtime) flow { return shared(rt, "a", echo()) }, false},
		"limited":     {func(rt *stage.Runtime) flow { return stage.Shared(rt, "a", echo(), stage.Config{Limit: 2}) }, true},
		"exclusive":   {func(rt *stage.Runtime) flow { return exclusive(rt, "a", echo()) }, true},
		"partitioned": {func(rt *stage.Runtime) flow { return byTens(rt, "a", echo(), stage.Config{}) }, true},
		// A parent holds its key, but neither its partition nor a place under a limit.
		"exclusive parent":   {func(rt *stage.Runtime) flow { return exclusive(rt, "a", steps) }, true},
		"partitioned parent": {func(rt *stage.Runtime) flow { return byTens(rt, "a", steps, stage.Config{}) }, false},
		"limited parent":     {func(rt *stage.Runtime) flow { return stage.Shared(rt, "a", steps, stage.Config{Limit: 2}) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			rt := newRuntime(t, stage.RuntimeConfig{})
			a, b := c.declare(rt), shared(rt, "b", echo())
			stage.WaitsFor(a, stage.Then(shared(rt, "on the way", echo()), b))
			wantOK(t, rt.Check())
			stage.WaitsFor(b, a)
			if err := rt.Check(); c.endless {
				wantErr(t, err, stage.ErrCycle)
				wantEqual(t, "names the cycle", strings.Contains(fmt.Sprint(err), "a -> b -> a"), true)
			} else {
				wantOK(t, err)
			}
		})
	}
}

func TestCheckCountsCallsThatItHasSeenButNotSends(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var f flow
		f = exclusive(rt, "self", stage.Each(func(ctx context.Context, n int) (int, error) {
			switch n {
			case 1:
				return n, f.Send(ctx, 0, nil)
			case 2:
				return f.Call(ctx, 0)
			}
			return n, nil
		}))
		call(bg, t, f, 1).is(1)
		wantOK(t, rt.Check())
		call(bg, t, f, 2).fails(stage.ErrCycle, stage.ErrOutcomeUnknown)
		wantErr(t, rt.Check(), stage.ErrCycle)
	})
}

func TestCheckFindsAWaitBehindItsOwnSend(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var f flow
		f = stage.Then(shared(rt, "first", stage.Each(func(ctx context.Context, n int) (int, error) {
			if n == 0 {
				return f.Call(ctx, 1)
			}
			return n, nil
		})), exclusive(rt, "second", echo()))
		send(bg, t, f, 0).fails(stage.ErrCycle, stage.ErrOutcomeUnknown)
		wantErr(t, rt.Check(), stage.ErrCycle)
	})
}

func TestGraphvizAcceptsOddNames(t *testing.T) {
	if _, err := exec.LookPath("dot"); err != nil {
		t.Skip("Graphviz is not installed")
	}
	for _, name := range []string{"", " ", `a"b`, `<b>&amp;`, `\N\`, "a\nb", "日本語", "a\x01b", "a\x00b", "\xff", "]]>", "\ufffe"} {
		rt := newRuntime(t, stage.RuntimeConfig{})
		shared(rt, name, echo())
		cmd := exec.CommandContext(t.Context(), "dot", "-Tsvg")
		var complaints strings.Builder
		cmd.Stdin, cmd.Stderr = strings.NewReader(rt.DOT()), &complaints
		if err := cmd.Run(); err != nil || complaints.Len() > 0 {
			t.Errorf("%q: %v: %s", name, err, &complaints)
		}
	}
}
