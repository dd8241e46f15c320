// Package cell words the values in the tables that kubectl prints. Scripts parse those tables, so
// the placeholders and separators are upstream's.
package cell

import (
	"fmt"
	"strings"
	"time"

	"github.com/proa-run/proa/internal/kinds"
)

// The placeholders for a value that is not there.
const (
	None    = "<none>"
	Unknown = "<unknown>"
	Unset   = "<unset>"
)

// Abridge joins the first items of a list that has total items, and counts the rest.
func Abridge(first []string, total, shown int, separator string) string {
	text := strings.Join(first[:min(shown, len(first))], separator)
	if total > shown {
		return fmt.Sprintf("%s + %d more...", text, total-shown)
	}
	return text
}

// Or prints what value points to, or the placeholder if it is nil.
func Or[T any](value *T, placeholder string) string {
	if value == nil {
		return placeholder
	}
	// A Quantity caches its text when it is printed, and stored objects are shared.
	copied := *value
	if stringer, ok := any(&copied).(fmt.Stringer); ok {
		return stringer.String()
	}
	return fmt.Sprint(copied)
}

// CountAsString is [kinds.Count] for the columns that upstream declares as strings but fills with
// numbers.
func CountAsString[T kinds.Object](name, description string, count func(T) int) kinds.Column[T] {
	column := kinds.Count(name, description, count)
	column.Type = ""
	return column
}

// Named returns the usual columns: the name, then those given, then the age.
func Named[T kinds.Object](between ...kinds.Column[T]) []kinds.Column[T] {
	columns := append([]kinds.Column[T]{kinds.NameColumn[T]()}, between...)
	return append(columns, kinds.AgeColumn[T]())
}

// Through returns the columns of a stored kind for a view of it.
func Through[T, S kinds.Object](toStored func(T) S, stored []kinds.Column[S]) []kinds.Column[T] {
	columns := make([]kinds.Column[T], len(stored))
	for i, c := range stored {
		columns[i] = kinds.Column[T]{Name: c.Name, Type: c.Type, Format: c.Format, Description: c.Description, Wide: c.Wide,
			Cell: func(obj T, now time.Time) any { return c.Cell(toStored(obj), now) }}
	}
	return columns
}
