package load

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os/exec"
)

// RunIn is like [Run], in a second process, so that the server's scheduler
// cannot delay the sending. The command must call [Serve].
func RunIn(ctx context.Context, command []string, p Plan) ([]Outcome, error) {
	var in, out, stderr bytes.Buffer
	if err := gob.NewEncoder(&in).Encode(p); err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, command[0], command[1:]...)
	child.Stdin, child.Stdout, child.Stderr = &in, &out, &stderr
	if err := child.Run(); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, fmt.Errorf("the load process failed: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	var outcomes []Outcome
	if err := gob.NewDecoder(&out).Decode(&outcomes); err != nil {
		return nil, fmt.Errorf("reading the load process's results: %w", err)
	}
	return outcomes, nil
}

// Serve is the other end of [RunIn], given the process's standard input and output.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	var p Plan
	if err := gob.NewDecoder(in).Decode(&p); err != nil {
		return fmt.Errorf("reading the plan: %w", err)
	}
	outcomes, err := Run(ctx, p)
	if err != nil {
		return err
	}
	return gob.NewEncoder(out).Encode(outcomes)
}
