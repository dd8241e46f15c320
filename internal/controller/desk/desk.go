// Package desk lets a controller look only at what has changed. Its watches leave notes on the
// desk, and its workers leave their sums there between passes.
package desk

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-run/proa/internal/client"
)

// Desk holds a Book and some Notes for each workload. The zero Desk is empty and ready for use.
type Desk[Book any, Note comparable] struct {
	mu    sync.Mutex
	piles map[client.Key]*pile[Book, Note]
}

type pile[Book any, Note comparable] struct {
	book  *Book
	notes sets.Set[Note]
}

// Note leaves a note for the workload's next pass.
func (d *Desk[Book, Note]) Note(key client.Key, note Note) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pile(key).notes.Insert(note)
}

// Take removes and returns a workload's book and its notes. A pass that does not put the book
// back, because it failed or the workload is gone, leaves the next one nil: that starts afresh.
func (d *Desk[Book, Note]) Take(key client.Key) (*Book, sets.Set[Note]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	taken := d.pile(key)
	delete(d.piles, key)
	return taken.book, taken.notes
}

// Put keeps a book for the workload's next pass.
func (d *Desk[Book, Note]) Put(key client.Key, book *Book) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pile(key).book = book
}

func (d *Desk[Book, Note]) pile(key client.Key) *pile[Book, Note] {
	if d.piles == nil {
		d.piles = map[client.Key]*pile[Book, Note]{}
	}
	if d.piles[key] == nil {
		d.piles[key] = &pile[Book, Note]{notes: sets.New[Note]()}
	}
	return d.piles[key]
}
