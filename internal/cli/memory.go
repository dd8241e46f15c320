package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Between two collections a heap may gather as much garbage as it holds, as is usual in Go, but at
// least leastGarbage. Past mostGarbage it may gather only a third of what it holds.
const leastGarbage, mostGarbage = 64 << 20, 768 << 20

// keepHeadroom spares a small heap the dozens of collections a second that a burst of writes would
// cause, and keeps a large one from doubling. GOGC overrides this.
func keepHeadroom() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	held := max(live[0].Value.Uint64(), 1)
	garbage := min(max(held, leastGarbage), max(mostGarbage, held/3))
	debug.SetGCPercent(int(min(100*garbage/held, 400)))
	// The next collection finds this object dead, and so calls back.
	runtime.AddCleanup(new(*byte), func(struct{}) { keepHeadroom() }, struct{}{})
}
