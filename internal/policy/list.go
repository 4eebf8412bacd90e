package policy

// A List is first in, first out. Unlike container/list it allocates nothing,
// because each member brings its own Link.
type List[T any] struct{ first, last *Link[T] }

// A Link is a member's place in one List at a time.
type Link[T any] struct {
	prev, next *Link[T]
	member     *T
}

// Add puts a member last.
func (l *List[T]) Add(k *Link[T], member *T) {
	*k = Link[T]{prev: l.last, member: member}
	if l.last == nil {
		l.first = k
	} else {
		l.last.next = k
	}
	l.last = k
}

// AddFirst puts a member first.
func (l *List[T]) AddFirst(k *Link[T], member *T) {
	*k = Link[T]{next: l.first, member: member}
	if l.first == nil {
		l.last = k
	} else {
		l.first.prev = k
	}
	l.first = k
}

// Remove takes out a member.
func (l *List[T]) Remove(k *Link[T]) {
	if k.prev == nil {
		l.first = k.next
	} else {
		k.prev.next = k.next
	}
	if k.next == nil {
		l.last = k.prev
	} else {
		k.next.prev = k.prev
	}
	*k = Link[T]{}
}

// First returns the oldest member, or nil.
func (l *List[T]) First() *T { return l.first.get() }

// Next returns the member after this one, or nil.
func (k *Link[T]) Next() *T { return k.next.get() }

// Position counts this member and those before it, up to most.
func (k *Link[T]) Position(most int) (n int) {
	for ; k != nil && n < most; k = k.prev {
		n++
	}
	return n
}

func (k *Link[T]) get() *T {
	if k == nil {
		return nil
	}
	return k.member
}
