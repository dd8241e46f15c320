package reader

import (
	"context"
	"time"
)

// freshFor is how long a reader that lasts keeps what it does not watch.
const freshFor = 10 * time.Second

// task is one reading, for which many may wait.
type task[T any] struct {
	done    chan struct{}
	result  T
	err     error
	lasting bool
	ended   time.Time
}

func begin[T any](read func() (result T, lasting bool, err error)) *task[T] {
	t := &task[T]{done: make(chan struct{})}
	go func() {
		defer close(t.done)
		t.result, t.lasting, t.err = read()
		t.ended = time.Now()
	}()
	return t
}

func (t *task[T]) await(ctx context.Context) (none T, err error) {
	select {
	case <-t.done:
		return t.result, t.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (t *task[T]) fresh() bool {
	select {
	case <-t.done:
		return t.lasting || time.Since(t.ended) < freshFor
	default:
		return true
	}
}
