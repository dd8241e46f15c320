package image

import (
	"context"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
)

// pullKey holds the credentials, so that a caller without them gains nothing from another's pull.
type pullKey struct {
	name string
	auth authn.AuthConfig
}

// flights shares one pull among its callers. Unlike singleflight, it goes on when the first caller gives up, and stops
// when the last one does.
type flights struct {
	mu      sync.Mutex
	running map[pullKey]*flight
}

type flight struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}
	image   Image
	err     error
}

func (fs *flights) do(ctx context.Context, key pullKey, pull func(context.Context) (Image, error)) (Image, error) {
	f := fs.join(key, pull)
	defer fs.leave(key, f)
	select {
	case <-f.done:
		return f.image, f.err
	case <-ctx.Done():
		return Image{}, ctx.Err()
	}
}

func (fs *flights) join(key pullKey, pull func(context.Context) (Image, error)) *flight {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.running[key]
	if f == nil {
		ctx, cancel := context.WithCancel(context.Background())
		f = &flight{cancel: cancel, done: make(chan struct{})}
		if fs.running == nil {
			fs.running = map[pullKey]*flight{}
		}
		fs.running[key] = f
		go func() {
			defer close(f.done)
			f.image, f.err = pull(ctx)
		}()
	}
	f.waiters++
	return f
}

func (fs *flights) leave(key pullKey, f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f.waiters--; f.waiters == 0 {
		f.cancel()
		delete(fs.running, key)
	}
}
