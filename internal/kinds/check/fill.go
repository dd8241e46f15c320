package check

// Fill is [Default] for a field that is no pointer: it replaces the zero value.
func Fill[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}
