package length

// A Masker hides what may be personal in the names of the classes that it made.
// Its answer changes as it learns, so it is asked whenever a name is to be shown.
type Masker interface {
	Mask(class string) string
}

// NamedBy notes who named a job of the class. Once a programmer has, for whom m is nil, the name is no secret.
func (c *Class[X]) NamedBy(m Masker) {
	if c = c.whole; !c.spelled {
		c.masker, c.spelled = m, m == nil
	}
}

// Masker returns what the class's name must pass through to be shown, or nil.
func (c *Class[X]) Masker() Masker { return c.whole.masker }

// Find returns the class of that name, or nil.
func (l *Table[X]) Find(name string) *Class[X] { return l.byName[name] }
