package image

import (
	"fmt"
	"io"
)

// These limits are stated in docs/images.md.
const (
	maxBytes    = 64 << 30  // an archive or a layer, uncompressed
	maxEntries  = 1_000_000 // of an archive or a layer
	maxLayers   = 128       // of an image
	maxDepth    = 256       // directories in an entry's path
	maxDocument = 4 << 20   // a manifest, an index or a configuration
	maxNesting  = 4         // indexes within indexes, and links to links in an archive
	maxImages   = 1000      // manifests in an archive
)

var (
	errTooLarge       = fmt.Errorf("it holds more than %d GiB", maxBytes>>30)
	errTooManyEntries = fmt.Errorf("it has more than %d entries", maxEntries)
)

// capped is a reader that fails after a number of bytes, where io.LimitReader would end in silence.
type capped struct {
	r    io.Reader
	left int64
}

func (c *capped) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if c.left -= int64(n); c.left < 0 {
		return 0, errTooLarge
	}
	return n, err
}
