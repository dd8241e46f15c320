package store

import "slices"

const (
	// cursorBatch bounds the events, and so the past states, that a stalled reader keeps alive.
	cursorBatch = 256
	nodeField   = "spec.nodeName"
)

// interest is the changes that wake a cursor: those of one name, those on one node, or all.
type interest struct{ field, value string }

// Cursor is a watcher's place in the history of a resource. It queues nothing, so a watcher that
// stops reading costs nothing, and ends with [ErrExpired] once history has passed it.
// One goroutine may use it.
type Cursor struct {
	c        *Collection
	selector selector
	interest interest
	ready    chan struct{}

	// The feed changes these under the collection's write lock, and Next under its read lock.
	after int64
	// idle says that nothing of interest has happened since after, however old that is.
	idle bool
}

// Watch returns a cursor for the changes after a revision. Close it.
func (c *Collection) Watch(q Query, after int64) *Cursor {
	cursor := &Cursor{c: c, selector: c.selector(q), after: after, ready: make(chan struct{}, 1)}
	for _, field := range []string{nodeField, NameField} {
		if value, ok := cursor.selector.pinned(field); ok {
			cursor.interest = interest{field, value}
		}
	}
	cursor.signal()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cursors[cursor.interest] == nil {
		c.cursors[cursor.interest] = map[*Cursor]struct{}{}
	}
	c.cursors[cursor.interest][cursor] = struct{}{}
	return cursor
}

// Close releases the cursor.
func (w *Cursor) Close() {
	w.c.mu.Lock()
	defer w.c.mu.Unlock()
	if delete(w.c.cursors[w.interest], w); len(w.c.cursors[w.interest]) == 0 {
		delete(w.c.cursors, w.interest)
	}
}

// Ready signals when Next may have events.
func (w *Cursor) Ready() <-chan struct{} { return w.ready }

// Next returns the next events, if any, and the revision up to which all have now been returned.
// To an object that starts or stops matching, the side that does not match is nil.
func (w *Cursor) Next() ([]Event, int64, error) {
	batch, reached, err := w.advance()
	selected := batch[:0]
	for _, event := range batch {
		if event, ok := w.selector.view(event); ok {
			selected = append(selected, event)
		}
	}
	return selected, reached, err
}

func (w *Cursor) advance() ([]Event, int64, error) {
	w.c.mu.RLock()
	defer w.c.mu.RUnlock()
	var events []Event
	if !w.idle {
		var err error
		if events, err = w.c.history.after(w.after); err != nil {
			return nil, 0, err
		}
	}
	if w.idle = len(events) <= cursorBatch; w.idle {
		w.after = max(w.after, w.c.revision())
	} else {
		events = events[:cursorBatch]
		w.after = events[cursorBatch-1].Revision
		w.signal()
	}
	return slices.Clone(events), w.after, nil
}

// wake tells the cursor that the first change of interest comes after a revision.
func (w *Cursor) wake(after int64) {
	if w.idle {
		w.idle, w.after = false, max(w.after, after)
		w.signal()
	}
}

func (w *Cursor) signal() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

func (c *Collection) wake(event Event) {
	wake := func(i interest) {
		for cursor := range c.cursors[i] {
			cursor.wake(event.Revision - 1)
		}
	}
	wake(interest{})
	for _, e := range [...]*Entry{event.Old, event.New} {
		for _, field := range [...]string{nodeField, NameField} {
			if value := c.fields[field]; e != nil && value != nil {
				wake(interest{field, value(e.Object)})
			}
		}
	}
}

// view returns the event as seen through the selector, and whether anything is left of it.
func (s *selector) view(event Event) (Event, bool) {
	if !s.matches(event.Old) {
		event.Old = nil
	}
	if !s.matches(event.New) {
		event.New = nil
	}
	return event, event.Old != nil || event.New != nil
}
