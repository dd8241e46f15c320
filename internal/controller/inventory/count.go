package inventory

import "github.com/proa-run/proa/internal/client"

// Count returns how many objects the lists of several resources hold.
func Count[R comparable](lists map[R][]client.Object) (n int) {
	for _, objects := range lists {
		n += len(objects)
	}
	return n
}
