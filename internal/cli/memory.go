package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is how much garbage a small heap may gather between two collections.
const headroom = 64 << 20

// keepHeadroom spares a small heap the dozens of collections a second that a burst of writes would
// cause. A heap past the headroom is collected as Go would. GOGC overrides this.
func keepHeadroom() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100, 100*headroom/max(live[0].Value.Uint64(), 1)), 400)))
	// The next collection finds this object dead, and so calls back.
	runtime.AddCleanup(new(*byte), func(struct{}) { keepHeadroom() }, struct{}{})
}
