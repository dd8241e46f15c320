package convert

import (
	"fmt"
	"sync"
	"time"

	"github.com/proa-run/proa/internal/webhook"
)

// After tripAfter conversions in a row that reach nobody, the breaker opens. It lets one probe
// through after firstRest, and after twice as long each time that fails, up to maxRest.
const (
	tripAfter          = 3
	firstRest, maxRest = 500 * time.Millisecond, 5 * time.Second
)

// The states of a breaker, as its metric shows them.
const (
	Closed = iota
	HalfOpen
	Open
)

// Breaker spares callers the wait for a webhook that is known to be down. Its zero value is closed.
type Breaker struct {
	mu       sync.Mutex
	failures int
	last     *fault
	probeAt  time.Time
	probing  bool
}

// State returns the breaker's state, and whether the last conversion reached the webhook.
func (b *Breaker) State() (state int, up bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.failures < tripAfter:
		return Closed, b.failures == 0
	case b.probing:
		return HalfOpen, false
	}
	return Open, false
}

func (b *Breaker) guard(call func(isProbe bool) *fault) *fault {
	b.mu.Lock()
	isProbe := b.failures >= tripAfter
	if isProbe && (b.probing || time.Now().Before(b.probeAt)) {
		defer b.mu.Unlock()
		return &fault{kind: "breaker_open", down: true, error: fmt.Errorf("%w (it is not called again for a moment)", b.last.error)}
	}
	b.probing = b.probing || isProbe
	b.mu.Unlock()

	f := call(isProbe)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch b.probing = b.probing && !isProbe; {
	case f == nil || !f.down:
		b.failures = 0
	case f.kind == string(webhook.Cancelled):
	case isProbe || b.failures < tripAfter:
		b.failures, b.last = b.failures+1, f
		b.probeAt = time.Now().Add(min(firstRest<<min(max(b.failures-tripAfter, 0), 8), maxRest))
	}
	return f
}
