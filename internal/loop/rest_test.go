package loop

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestABurstOfChangesCostsFewRecountsAndLosesNone(t *testing.T) {
	for objects, want := range map[int]int64{smallRecount: 1000, 10_000: 5} {
		synctest.Test(t, func(t *testing.T) {
			var changes, seen, passes atomic.Int64
			var l *Loop[string]
			l, _ = run(t, 2, func(_ context.Context, key string) error {
				l.Recounting(key, objects)
				seen.Store(changes.Load())
				passes.Add(1)
				return nil
			})
			for range 1000 {
				changes.Add(1)
				l.Add("key")
				time.Sleep(999 * time.Microsecond)
			}
			time.Sleep(time.Hour)
			if passes.Load() != want || seen.Load() != 1000 {
				t.Errorf("with %d objects, %d passes saw %d of 1000 changes; want %d passes", objects, passes.Load(), seen.Load(), want)
			}
		})
	}
}
