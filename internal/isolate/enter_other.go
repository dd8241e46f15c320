//go:build !linux

package isolate

import "errors"

// Enter fails: only Linux has namespaces.
func Enter() error { return errors.New("a private network namespace needs Linux") }
