package check

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/codec"
)

// Integer is any of the integer types of the API.
type Integer interface{ ~int | ~int32 | ~int64 }

// Required checks that value is not the zero value or nil. Like every validator that returns a
// bool, it returns whether the value passed, so that && chains checks which build on each other.
func Required[T comparable](at Field, value T) bool {
	var zero T
	if value == zero {
		at.Required("")
	}
	return value != zero
}

// Absent refuses a field that is set, and says why.
func Absent(at Field, set bool, why string) bool {
	return !set || at.Add(field.Forbidden(at.path, why))
}

// NotEmpty checks that a list has an item.
func NotEmpty[T any](at Field, items []T) bool {
	if len(items) == 0 {
		at.Required("needs at least one item")
	}
	return len(items) > 0
}

// Enum checks that value is one of those allowed.
func Enum[T ~string](at Field, value T, allowed ...T) bool {
	return slices.Contains(allowed, value) || at.Add(field.NotSupported(at.path, value, slices.Clone(allowed)))
}

// RequiredEnum is [Enum], but reports the empty string as missing.
func RequiredEnum[T ~string](at Field, value T, allowed ...T) bool {
	return Required(at, value) && Enum(at, value, allowed...)
}

// OptionalEnum is [Enum] for a value that may be nil.
func OptionalEnum[T ~string](at Field, value *T, allowed ...T) bool {
	return value == nil || Enum(at, *value, allowed...)
}

// Optional validates what value points to, unless it is nil.
func Optional[T any](at Field, value *T, validate func(Field, T) bool) bool {
	return value == nil || validate(at, *value)
}

// IfSet validates value, unless it is the zero value.
func IfSet[T comparable](at Field, value T, validate func(Field, T) bool) bool {
	var zero T
	return value == zero || validate(at, value)
}

// RequiredAs reports the zero value as missing, and validates any other.
func RequiredAs[T comparable](at Field, value T, validate func(Field, T) bool) bool {
	return Required(at, value) && validate(at, value)
}

// NonNegative checks that value is 0 or more.
func NonNegative[N Integer](at Field, value N) bool { return AtLeast(at, value, 0) }

// Positive checks that value is 1 or more.
func Positive[N Integer](at Field, value N) bool { return AtLeast(at, value, 1) }

// AtLeast checks that value is low or more.
func AtLeast[N Integer](at Field, value, low N) bool {
	if value < low {
		at.Invalid(int64(value), "must be at least %d", low)
	}
	return value >= low
}

// Range checks that value is from low to high, both included.
func Range[N Integer](at Field, value, low, high N) bool {
	ok := low <= value && value <= high
	if !ok {
		at.Invalid(int64(value), "must be from %d to %d", low, high)
	}
	return ok
}

// MaxLength checks that value has at most limit bytes.
func MaxLength[T ~string | ~[]byte](at Field, value T, limit int) bool {
	if len(value) > limit {
		at.TooLong(limit)
	}
	return len(value) <= limit
}

// MaxItems checks that a list has at most limit items.
func MaxItems[T any](at Field, items []T, limit int) bool {
	if len(items) > limit {
		at.TooMany(len(items), limit)
	}
	return len(items) <= limit
}

// Immutable checks that value means the same as old.
func Immutable[T any](at Field, value, old T) bool {
	same := Same(value, old)
	if !same {
		// Helm and other tools look for these words to decide that an object must be replaced.
		at.Invalid(value, "field is immutable")
	}
	return same
}

// Same reports whether a and b mean the same: quantities and times are compared by value, and an
// empty list or map equals none.
func Same[T any](a, b T) bool { return codec.Identical(a, b) || equality.Semantic.DeepEqual(a, b) }

// Items yields each item of the list at f, with its place.
func Items[T any](f Field, items []T) iter.Seq2[Field, T] {
	return func(yield func(Field, T) bool) {
		for i, item := range items {
			if !yield(f.Index(i), item) {
				return
			}
		}
	}
}

// Seen is the values that a list has had so far.
type Seen[T comparable] map[T]bool

// Unique checks that value is new, and remembers it.
func (s Seen[T]) Unique(at Field, value T) bool {
	if s[value] {
		at.Duplicate(value)
		return false
	}
	s[value] = true
	return true
}

// CountSet returns how many of the conditions hold, for fields of which only one may be set.
func CountSet(set ...bool) int {
	count := 0
	for _, isSet := range set {
		if isSet {
			count++
		}
	}
	return count
}
