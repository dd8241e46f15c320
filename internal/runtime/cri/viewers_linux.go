package cri

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

const stdout, stderr = "stdout", "stderr"

// viewerPatience is how long an attached client may hold up a container's output before it is dropped.
const viewerPatience = 10 * time.Second

// viewers are the clients that are attached to a container.
type viewers struct {
	mu  sync.Mutex
	all []*viewer // replaced, never changed
}

type viewer struct {
	pieces chan piece
	gone   context.Context
	drop   context.CancelFunc
}

type piece struct {
	stream string
	data   []byte
}

func (vs *viewers) add() *viewer {
	v := &viewer{pieces: make(chan piece, 16)}
	v.gone, v.drop = context.WithCancel(context.Background())
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.all = append(slices.Clip(vs.all), v)
	return v
}

func (vs *viewers) remove(v *viewer) {
	v.drop()
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.all = slices.DeleteFunc(slices.Clone(vs.all), func(other *viewer) bool { return other == v })
}

// of returns a writer that shows one stream to everyone, and never fails.
func (vs *viewers) of(stream string) io.Writer { return screen{vs, stream} }

type screen struct {
	*viewers
	stream string
}

func (s screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	all := s.all
	s.mu.Unlock()
	for _, v := range all {
		select {
		case v.pieces <- piece{s.stream, bytes.Clone(data)}:
		case <-v.gone.Done():
		case <-time.After(viewerPatience):
			v.drop()
		}
	}
	return len(data), nil
}

// show copies the output to a client, to its last byte if the container exits.
func (v *viewer) show(ctx context.Context, exited <-chan struct{}, to map[string]io.Writer) error {
	for {
		select {
		case p := <-v.pieces:
			if w := to[p.stream]; w != nil {
				if _, err := w.Write(p.data); err != nil {
					return err
				}
			}
		case <-v.gone.Done():
			return fmt.Errorf("the client took no output for %s", viewerPatience)
		case <-ctx.Done():
			return nil
		case <-exited:
			if len(v.pieces) == 0 {
				return nil
			}
		}
	}
}
