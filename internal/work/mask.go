package work

import (
	"context"

	"github.com/waggle/waggle/internal/length"
)

// A Masker says how a learned class may be shown.
type Masker = length.Masker

// Masked returns a class's name as it may be shown now. A nil Masker hides nothing.
func Masked(class string, m Masker) string {
	if m == nil {
		return class
	}
	return m.Mask(class)
}

// SetMasker says who made the class in ctx, which With has just returned and nobody else has seen.
func SetMasker(ctx context.Context, m Masker) { From(ctx).own.Masker = m }

// Masker returns who made the work's class, or nil if a programmer named it.
func (v View) Masker() Masker {
	if v.own == nil {
		return nil
	}
	return v.own.Masker
}
