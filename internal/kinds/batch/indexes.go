package batch

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/proa-run/proa/internal/kinds/check"
)

// indexes are some of a job's indexes, as rising ranges. Their text is like "1,3-5".
type indexes []indexRange

type indexRange struct{ first, last int32 }

func parseIndexes(text string, completions int32) (indexes, error) {
	if text == "" {
		return nil, nil
	}
	var ranges indexes
	previous := int64(-1)
	for part := range strings.SplitSeq(text, ",") {
		var bounds []int32
		for _, bound := range strings.SplitN(part, "-", 2) {
			index, err := strconv.ParseInt(bound, 10, 32)
			switch {
			case err != nil:
				return nil, fmt.Errorf("%q is neither an index nor a range such as 3-5", part)
			case index >= int64(completions):
				return nil, fmt.Errorf("a job with %d completions has no index %d", completions, index)
			case index <= previous:
				return nil, fmt.Errorf("indexes must rise, but %d follows %d", index, previous)
			}
			previous, bounds = index, append(bounds, int32(index))
		}
		ranges = append(ranges, indexRange{bounds[0], bounds[len(bounds)-1]})
	}
	return ranges, nil
}

// validateIndexes returns the indexes in text, or reports why it cannot.
func validateIndexes(at check.Field, text string, completions int32) indexes {
	ranges, err := parseIndexes(text, completions)
	if err != nil {
		at.Invalid(text, "%v", err)
	}
	return ranges
}

func (x indexes) count() int32 {
	var count int32
	for _, r := range x {
		count += r.last - r.first + 1
	}
	return count
}

func (x indexes) overlap(y indexes) bool {
	for len(x) > 0 && len(y) > 0 {
		switch {
		case x[0].last < y[0].first:
			x = x[1:]
		case y[0].last < x[0].first:
			y = y[1:]
		default:
			return true
		}
	}
	return false
}
