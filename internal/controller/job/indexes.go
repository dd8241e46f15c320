package job

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// indexes is a set of completion indexes: sorted spans that neither touch nor overlap. Its cost
// follows the number of spans, not of indexes, which may be billions.
type indexes []span

// span includes both ends.
type span struct{ first, last int }

// parseIndexes reads a text such as "1,3-5". It leaves out what is malformed or not below limit.
func parseIndexes(text string, limit int) indexes {
	var spans []span
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr == nil && lastErr == nil {
			spans = append(spans, span{first, min(last, limit-1)})
		}
	}
	return merged(spans)
}

// merged returns the union of spans, which it reorders.
func merged(spans []span) indexes {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var set indexes
	for _, s := range spans {
		switch n := len(set); {
		case s.first < 0 || s.first > s.last:
		case n > 0 && s.first <= set[n-1].last+1:
			set[n-1].last = max(set[n-1].last, s.last)
		default:
			set = append(set, s)
		}
	}
	return set
}

func (set indexes) with(more []int) indexes {
	spans := slices.Clone(set)
	for _, index := range more {
		spans = append(spans, span{index, index})
	}
	return merged(spans)
}

func (set indexes) has(index int) bool {
	i := sort.Search(len(set), func(i int) bool { return set[i].last >= index })
	return i < len(set) && set[i].first <= index
}

func (set indexes) count() int {
	n := 0
	for _, s := range set {
		n += s.last - s.first + 1
	}
	return n
}

// shared counts the indexes that are in both sets.
func (set indexes) shared(other indexes) int {
	return set.count() + other.count() - merged(slices.Concat(set, other)).count()
}

// absent yields, in order, the indexes below limit that the set lacks.
func (set indexes) absent(limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		rest := set
		for index := 0; index < limit; index++ {
			if len(rest) > 0 && rest[0].first == index {
				index, rest = rest[0].last, rest[1:]
			} else if !yield(index) {
				return
			}
		}
	}
}

// String writes a range only for three or more, as the API defines.
func (set indexes) String() string {
	items := make([]string, len(set))
	for i, s := range set {
		switch s.last - s.first {
		case 0:
			items[i] = strconv.Itoa(s.first)
		case 1:
			items[i] = fmt.Sprintf("%d,%d", s.first, s.last)
		default:
			items[i] = fmt.Sprintf("%d-%d", s.first, s.last)
		}
	}
	return strings.Join(items, ",")
}
