package podcontrol

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
)

const (
	firstPause = time.Second
	maxPause   = 5 * time.Minute
	// pacedPlaces bounds a Pacer's memory. A place that it forgets gets one replacement early.
	pacedPlaces = 1 << 14
)

// Pacer spaces out the replacement of pods that keep ending in one place, such as a node or an
// ordinal. Each replacement erases the last pod, so nothing stored tells how many came before.
type Pacer struct{ recent *lru.Cache }

type place struct {
	owner      types.UID
	generation int64
	name       string
}

type replacement struct {
	at    time.Time
	pause time.Duration
}

// NewPacer returns a Pacer that has seen nothing fail.
func NewPacer() Pacer { return Pacer{lru.New(pacedPlaces)} }

// Admit returns the zero time if the pod in a place may be replaced now, and counts that it was.
// Otherwise it returns when to ask again. An edit of the owner, which may be the cure, starts afresh.
func (p Pacer) Admit(owner metav1.Object, name string, now time.Time) time.Time {
	key, pause := place{owner.GetUID(), owner.GetGeneration(), name}, firstPause
	if value, ok := p.recent.Get(key); ok {
		last := value.(replacement)
		if due := last.at.Add(last.pause); due.After(now) {
			return due
		}
		if now.Sub(last.at) < 2*maxPause {
			pause = min(2*last.pause, maxPause)
		}
	}
	p.recent.Add(key, replacement{now, pause})
	return time.Time{}
}
