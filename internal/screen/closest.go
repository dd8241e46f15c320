package screen

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// longestName bounds the words that are compared, which costs the product of their lengths.
const longestName = 253

// Alike reports whether one word may be a slip for another.
func Alike(a, b string) bool { return distance(a, b) <= max(1, min(len(a), len(b))/3) }

func distance(a, b string) int {
	return levenshtein.ComputeDistance(strings.ToLower(Cut(a, longestName)), strings.ToLower(Cut(b, longestName)))
}

// Closest returns the name that a word was most likely meant to be, or "".
func Closest(word string, names []string) (closest string) {
	for _, name := range names {
		near := Alike(word, name) || min(len(word), len(name)) > 2 && (strings.HasPrefix(name, word) || strings.HasPrefix(word, name))
		if near && name != word && (closest == "" || distance(word, name) < distance(word, closest)) {
			closest = name
		}
	}
	return closest
}
