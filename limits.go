package waggle

// SetLimits gives a running gate the Limit, Level, MaxWait and ClassLimits of c, and
// keeps what it has learned. If c is not valid, it changes nothing.
//
// Work that is running goes on, even above a lower limit. A class that had no limit
// before is counted from its next arrival. A database pool keeps the size that it was opened with.
func (g *Gate) SetLimits(c Config) error {
	if err := c.Validate(); err != nil {
		return err
	}
	config := c.settings().WithDefaults()
	g.lock()
	defer g.mu.Unlock()
	g.limited = c.Limit > 0
	g.config.Limit, g.config.Level, g.config.MaxWait, g.config.ClassLimits = config.Limit, config.Level, config.MaxWait, config.ClassLimits
	g.admitter.SetLimits(c.settings())
	g.limitToSupplyLocked()
	return nil
}
