package fleet

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// answerWait is how late a server may be before an agent turns to another.
	answerWait = 3 * time.Second
	// failoverPause spaces the attempts.
	failoverPause = 250 * time.Millisecond
)

// choice is the servers that an agent knows, and the one that it uses.
type choice struct {
	// named is the address that the user gave, which may be a load balancer's.
	named string

	mu    sync.Mutex
	all   []string
	using string
}

func (c *choice) learn(servers []netip.AddrPort) {
	c.mu.Lock()
	defer c.mu.Unlock()
	host, _, _ := net.SplitHostPort(c.named)
	sameMachine := host == "localhost" || net.ParseIP(host).IsLoopback()
	c.all, c.using = nil, cmp.Or(c.using, c.named)
	for _, server := range servers {
		if server.String() != c.named && (sameMachine || !server.Addr().IsLoopback()) {
			c.all = append(c.all, server.String())
		}
	}
	// Each of the rest takes a share of the agents of a server that fails.
	rand.Shuffle(len(c.all), func(i, j int) { c.all[i], c.all[j] = c.all[j], c.all[i] })
	c.all = append(c.all, c.named)
}

func (c *choice) current() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.using
}

func (c *choice) several() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.all) > 1
}

// next takes the next server, and reports whether that is another.
func (c *choice) next() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	was := c.using
	c.using = c.all[(slices.Index(c.all, was)+1)%len(c.all)]
	return c.using != was
}

func (l *Link) moveOn() {
	if l.servers.next() {
		l.Close()
	}
}

// FollowServers learns the cluster's servers, tells learned of each change, and turns to another
// whenever the present one is gone, silent or cut off. It returns when ctx ends.
func (l *Link) FollowServers(ctx context.Context, known []netip.AddrPort, learned func([]netip.AddrPort)) {
	for ctx.Err() == nil {
		asking, cancel := context.WithTimeout(ctx, serversWait+answerWait)
		now, err := Call[[]netip.AddrPort](asking, l, http.MethodPost, ServersPath, known)
		cancel()
		pause := time.Duration(0)
		switch {
		case errors.As(err, new(Unreachable)) && ctx.Err() == nil:
			l.moveOn()
			pause = failoverPause
		case err != nil: // an older server has no such route
			pause = serversWait
		case !slices.Equal(now, known):
			known = now
			l.servers.learn(now)
			learned(now)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}
