package kinds

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Column is one column of what `kubectl get` prints.
type Column[T Object] struct {
	Name string
	// Type is the cells' OpenAPI type. The default is "string".
	Type        string
	Format      string
	Description string
	// Wide columns show only with `-o wide`.
	Wide bool
	// Priority, if not zero, is sent in place of the 0 or 1 that Wide stands for.
	Priority int32
	Cell     func(obj T, now time.Time) any
}

// Text returns a column of strings.
func Text[T Object](name, description string, cell func(T) string) Column[T] {
	return Column[T]{Name: name, Description: description, Cell: func(obj T, _ time.Time) any { return cell(obj) }}
}

// Count returns a column of integers.
func Count[T Object, N int | int32 | int64](name, description string, cell func(T) N) Column[T] {
	return Column[T]{Name: name, Type: "integer", Description: description,
		Cell: func(obj T, _ time.Time) any { return int64(cell(obj)) }}
}

// OnlyWide returns the column, shown only with `-o wide`.
func (c Column[T]) OnlyWide() Column[T] {
	c.Wide = true
	return c
}

// NameColumn shows the object's name.
func NameColumn[T Object]() Column[T] {
	c := Text("Name", "The object's name.", func(obj T) string { return obj.GetName() })
	c.Format = "name"
	return c
}

// AgeColumn shows how long ago the object was created.
func AgeColumn[T Object]() Column[T] {
	return Column[T]{Name: "Age", Description: "The time since the object was created.",
		Cell: func(obj T, now time.Time) any { return Since(obj.GetCreationTimestamp(), now) }}
}

// Since words the time from t to now as kubectl shows ages.
func Since(t metav1.Time, now time.Time) string {
	if t.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(now.Sub(t.Time))
}
