// Package storage holds the kinds of the API group storage.k8s.io: classes of volumes, and what
// CSI drivers record about themselves.
package storage

import (
	"strings"
	"time"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

func names(kind, plural string, shortNames ...string) kinds.Names {
	return kinds.Names{GroupVersion: storagev1.SchemeGroupVersion, Kind: kind, Plural: plural, ShortNames: shortNames}
}

func flag[T kinds.Object](name, description string, cell func(T) bool) kinds.Column[T] {
	return kinds.Column[T]{Name: name, Type: "boolean", Description: description, Cell: func(obj T, _ time.Time) any { return cell(obj) }}
}

// validateProvisioner checks the name of the driver that a class is for.
func validateProvisioner(at check.Field, name string) {
	check.RequiredAs(at, strings.ToLower(name), check.QualifiedName)
}

// validateParameters checks what a class passes on to its driver.
func validateParameters(at check.Field, parameters map[string]string) {
	const maxCount = 512
	if len(parameters) > maxCount {
		at.TooLong(maxCount)
		return
	}
	if _, unnamed := parameters[""]; unnamed {
		at.Invalid("", "a parameter needs a name")
	}
	validateSize(at, parameters)
}

func validateSize(at check.Field, entries map[string]string) {
	const maxBytes = 256 << 10
	size := 0
	for key, value := range entries {
		size += len(key) + len(value)
	}
	if size > maxBytes {
		at.TooLong(maxBytes)
	}
}

// validateFixed forbids a change to a class, whose volumes would no longer match it.
func validateFixed[T any](at check.Field, value, old T) {
	check.Absent(at, !check.Same(value, old), "cannot change, as volumes may have been made from it; create another class")
}
