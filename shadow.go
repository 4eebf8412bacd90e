package waggle

// SetShadow turns [Config.Shadow] on or off. What the gate has learned is kept.
func (g *Gate) SetShadow(on bool) {
	g.lock()
	defer g.mu.Unlock()
	if on == g.admitter.Shadow() {
		return
	}
	g.admitter.SetShadow(on)
	g.dispatchLocked()
	text := "shadow mode off: work above the level waits"
	if on {
		text = "shadow mode on: only the limits hold work back"
	}
	g.journal.Add(g.clock.Time(g.now), "", text)
}
