//go:build !linux

package volume

import (
	"errors"
	"os"
)

func mountMemory(string, int64) error { return errors.New("volumes in memory need Linux") }

// Remove deletes dir.
func Remove(dir string) error { return os.RemoveAll(dir) }
