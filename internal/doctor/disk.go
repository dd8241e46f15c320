package doctor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// slowSync is where every write of the API begins to feel slow.
const slowSync = 25 * time.Millisecond

func (v *visit) disk() {
	path, _ := filepath.Abs(v.config.DataDir)
	for _, err := os.Stat(path); err != nil && path != filepath.Dir(path); _, err = os.Stat(path) {
		path = filepath.Dir(path)
	}
	v.filesystem(path)
	switch took, err := timeSync(path); {
	case errors.Is(err, fs.ErrPermission):
		v.note(Skipped, "Run this with sudo, or choose another --data-dir.", "%s cannot be written to", path)
	case err != nil:
		v.note(Failed, "Choose another --data-dir.", "%s cannot be written to: %v", path, err)
	case took > slowSync:
		v.note(Warning, "Put --data-dir on an SSD that is not busy.", "a write takes %s to reach the disk, and each change waits for one", took.Round(time.Millisecond))
	default:
		v.ok("a write reaches the disk in %s", took.Round(10*time.Microsecond))
	}
}

// timeSync returns the median of a few.
func timeSync(folder string) (time.Duration, error) {
	file, err := os.CreateTemp(folder, ".proa-doctor-")
	if err != nil {
		return 0, err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	times := make([]time.Duration, 9)
	for i := range times {
		began := time.Now()
		if _, err := file.Write(make([]byte, 4096)); err != nil {
			return 0, err
		}
		if err := file.Sync(); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
