package job

import (
	"slices"
	"testing"
)

func TestIndexesText(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "1,3-5,7": "1,3-5,7", "1-2": "1,2", "3,1,2": "1-3", "0-4,2-6": "0-6", "8-99,200": "8,9", "x,-1,5-3,2-,4": "4",
	} {
		if got := parseIndexes(text, 10).String(); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzIndexes(f *testing.F) {
	f.Add("1,3-5,7", "4-9223372036854775807,0", uint8(9))
	f.Fuzz(func(t *testing.T, text, otherText string, size uint8) {
		limit := int(size)
		set, other := parseIndexes(text, limit), parseIndexes(otherText, limit)
		if again := parseIndexes(set.String(), limit); !slices.Equal(again, set) {
			t.Errorf("%v is written %q, which reads as %v", set, set, again)
		}
		var absent []int
		shared := 0
		for index := range limit {
			if !set.has(index) {
				absent = append(absent, index)
			} else if other.has(index) {
				shared++
			}
		}
		if !slices.Equal(slices.Collect(set.absent(limit)), absent) || set.count() != limit-len(absent) || set.shared(other) != shared {
			t.Errorf("%q, with %q, disagrees with itself", set, other)
		}
	})
}
