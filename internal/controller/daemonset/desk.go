package daemonset

import (
	"slices"
	"sync"

	"github.com/proa-run/proa/internal/client"
)

// news maps each node that must be planned again to the pods there that have changed.
type news map[string][]string

func (n news) add(node string, pods ...string) {
	known := n[node]
	for _, pod := range pods {
		if !slices.Contains(known, pod) {
			known = append(known, pod)
		}
	}
	n[node] = known
}

// desk is where the watches leave news for the workers, and the workers leave ledgers between passes.
type desk struct {
	mu      sync.Mutex
	news    map[client.Key]news
	ledgers map[client.Key]*ledger
}

func (d *desk) note(set client.Key, node string, pods ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.news[set] == nil {
		d.news[set] = news{}
	}
	d.news[set].add(node, pods...)
}

// take removes and returns a set's ledger, which may be nil, and its news.
func (d *desk) take(set client.Key) (*ledger, news) {
	d.mu.Lock()
	defer d.mu.Unlock()
	book, changed := d.ledgers[set], d.news[set]
	delete(d.ledgers, set)
	delete(d.news, set)
	if changed == nil {
		changed = news{}
	}
	return book, changed
}

func (d *desk) put(set client.Key, book *ledger) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ledgers[set] = book
}
