package volume

import (
	"strings"

	"github.com/proa-run/proa/internal/kinds/check"
)

// NoBacksteps checks that no element of path is "..".
func NoBacksteps(at check.Field, path string) bool {
	for element := range strings.SplitSeq(path, "/") {
		if element == ".." {
			at.Invalid(path, `no part of the path can be ".."`)
			return false
		}
	}
	return true
}

// RelativePath checks that path stays below the directory that it starts in.
func RelativePath(at check.Field, path string) bool {
	absolute := strings.HasPrefix(path, "/")
	if absolute {
		at.Invalid(path, `the path cannot start with "/"`)
	}
	return NoBacksteps(at, path) && !absolute
}

// filePath checks the path of a file that the node writes into a volume. The node keeps names
// that start with two dots for the versions that it swaps between.
func filePath(at check.Field, path string) {
	check.Required(at, path)
	RelativePath(at, path)
	if strings.HasPrefix(path, "..") && !strings.HasPrefix(path, "../") {
		at.Invalid(path, `names that start with ".." are reserved`)
	}
}

func fileMode(at check.Field, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		at.Invalid(*mode, "a file mode is from 0 to 0777 in octal, which is 511 in decimal")
	}
}
