package check

import "iter"

// Union checks a struct of which exactly one member must be set. Call [Member] for each, in the
// order in which they win, and then [Union.Done].
type Union struct {
	At Field
	// Of is what a member is, such as "volume source".
	Of     string
	chosen string
}

// Member validates the first member that is set, and forbids any later one. It returns whether
// value is the chosen one.
func Member[T any](u *Union, name string, value *T, validate func(Field, *T)) bool {
	return MemberAs(u, name, name, value, validate)
}

// MemberAs is [Member] for one that is forbidden under another name than it is validated under.
func MemberAs[T any](u *Union, name, forbiddenAs string, value *T, validate func(Field, *T)) bool {
	if value == nil {
		return false
	}
	if u.chosen != "" {
		u.At.Child(forbiddenAs).Forbidden("only one %s can be set, and %s already is", u.Of, u.chosen)
		return false
	}
	u.chosen = name
	validate(u.At.Child(name), value)
	return true
}

// Done reports a union without any member.
func (u *Union) Done() {
	if u.chosen == "" {
		u.At.Required("needs one %s", u.Of)
	}
}

// Pointers is [Items] for items that are too large to copy.
func Pointers[T any](f Field, items []T) iter.Seq2[Field, *T] {
	return func(yield func(Field, *T) bool) {
		for i := range items {
			if !yield(f.Index(i), &items[i]) {
				return
			}
		}
	}
}

// Setting is a field's name, and whether the object sets it.
type Setting struct {
	Name string
	Set  bool
}

// Unset forbids those of the fields below at that are set.
func Unset(at Field, reason string, fields []Setting) {
	for _, f := range fields {
		if f.Set {
			at.Child(f.Name).Forbidden("%s", reason)
		}
	}
}
