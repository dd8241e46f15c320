// Package seats shares a server's capacity among its users. A request takes seats while it runs.
// No user gets more than half of them, and a free one goes to whoever holds the fewest.
package seats

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// queued is how many requests of one user may wait, and patience for how long.
	queued   = 512
	patience = 10 * time.Second
	// privilegedWait is how long a privileged request waits before it goes ahead anyway. It may be
	// the very one that the seated requests are waiting for.
	privilegedWait = time.Second
)

// ErrFull says that a request found no seat.
var ErrFull = errors.New("too many of your requests are in flight")

// Hall is a number of seats.
type Hall struct {
	size int

	mu    sync.Mutex
	taken int
	users map[string]*user
	// waiting holds the users whose queue is not empty.
	waiting map[*user]struct{}
}

type user struct {
	name  string
	held  int
	queue list.List
	// served orders users that hold as many seats: who has waited longest goes first.
	served time.Time
}

type ticket struct {
	seats  int
	seated chan struct{}
}

// New returns a hall.
func New(size int) *Hall {
	return &Hall{size: max(size, 2), users: map[string]*user{}, waiting: map[*user]struct{}{}}
}

// Take returns once a request may run. The caller must then call leave.
func (h *Hall) Take(ctx context.Context, name string, seats int, privileged bool) (leave func(), err error) {
	seats = min(seats, h.size/2)
	h.mu.Lock()
	u := h.users[name]
	if u == nil {
		u = &user{name: name}
		h.users[name] = u
	}
	leave = func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.seat(u, -seats)
		h.tidy(u)
	}
	if u.queue.Len() == 0 && h.fits(u, seats) && (len(h.waiting) == 0 || u.held == 0 || h.taken+seats <= h.size*3/4) {
		h.seat(u, seats)
		h.mu.Unlock()
		return leave, nil
	}
	if u.queue.Len() >= queued && !privileged {
		h.mu.Unlock()
		return nil, ErrFull
	}
	t, wait := &ticket{seats, make(chan struct{})}, patience
	place := u.queue.PushBack(t)
	h.waiting[u] = struct{}{}
	h.tidy(u)
	h.mu.Unlock()
	if privileged {
		wait = privilegedWait
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-t.seated:
		return leave, nil
	case <-timer.C:
	case <-ctx.Done():
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	select {
	case <-t.seated:
		return leave, nil
	default:
	}
	defer h.tidy(u)
	if u.queue.Remove(place); !privileged || ctx.Err() != nil {
		return nil, ErrFull
	}
	h.seat(u, seats)
	return leave, nil
}

func (h *Hall) fits(u *user, seats int) bool {
	return h.taken+seats <= h.size && u.held+seats <= h.size/2
}

func (h *Hall) seat(u *user, seats int) { h.taken, u.held = h.taken+seats, u.held+seats }

// tidy forgets a user who has left, and hands out the free seats.
func (h *Hall) tidy(u *user) {
	if u.queue.Len() == 0 {
		if delete(h.waiting, u); u.held == 0 {
			delete(h.users, u.name)
		}
	}
	for {
		var next *user
		for other := range h.waiting {
			if next == nil || other.held < next.held || other.held == next.held && other.served.Before(next.served) {
				next = other
			}
		}
		if next == nil || !h.fits(next, next.queue.Front().Value.(*ticket).seats) {
			return
		}
		t := next.queue.Remove(next.queue.Front()).(*ticket)
		h.seat(next, t.seats)
		if next.served = time.Now(); next.queue.Len() == 0 {
			delete(h.waiting, next)
		}
		close(t.seated)
	}
}
