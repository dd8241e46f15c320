package check

// Fill is [Default] for a field that is no pointer: it replaces the zero value.
func Fill[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

// NilIfEmpty is the default of a list that is encoded even when it is empty: it reads back as null.
func NilIfEmpty[T any](list *[]T) {
	if len(*list) == 0 {
		*list = nil
	}
}
