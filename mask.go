package waggle

import "github.com/waggle/waggle/internal/work"

// maskerOf returns what a class's name must pass through to be shown. It is nil if
// a programmer wrote the name, be it only in ClassLimits.
func (g *Gate) maskerOf(labels work.View) work.Masker {
	m := labels.Masker()
	if class, _ := labels.Kind(); m == nil || g.config.ClassLimits[class] > 0 {
		return nil
	}
	return m
}
