package check

// Warnings calls advise with the root of a valid object, and returns what it said through
// [Field.Warn] as the texts of Warning headers.
func Warnings(advise func(root Field)) []string {
	var warnings []string
	for _, remark := range Run(advise) {
		warnings = append(warnings, remark.Field+": "+remark.Detail)
	}
	return warnings
}

// Advice adapts advise to the Warn rule of a kind or a subresource.
func Advice[T any](advise func(root Field, obj, old T)) func(obj, old T) []string {
	return func(obj, old T) []string {
		return Warnings(func(root Field) { advise(root, obj, old) })
	}
}

// Warn remarks on the field. It is for use under [Warnings] only.
func (f Field) Warn(format string, args ...any) { f.Forbidden(format, args...) }
