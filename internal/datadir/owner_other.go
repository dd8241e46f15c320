//go:build !unix

package datadir

// Rewrite is WriteFile, where files have no owner to keep.
func Rewrite(path string, text []byte) error { return WriteFile(path, text) }
