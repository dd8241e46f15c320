package crd

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/jsonpath"

	"github.com/proa-run/proa/internal/kinds"
)

func columnsOf(stated []v1.CustomResourceColumnDefinition) []kinds.Column[object] {
	if len(stated) == 0 {
		stated = []v1.CustomResourceColumnDefinition{{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"}}
	}
	columns := []kinds.Column[object]{kinds.NameColumn[object]()}
	for _, c := range stated {
		// A parsed path cannot be used by two at once.
		paths := &sync.Pool{New: func() any {
			path := jsonpath.New(c.Name).AllowMissingKeys(true)
			if path.Parse("{"+c.JSONPath+"}") != nil {
				return nil
			}
			return path
		}}
		columns = append(columns, kinds.Column[object]{
			Name: c.Name, Type: c.Type, Format: c.Format, Priority: c.Priority,
			Description: cmp.Or(c.Description, fmt.Sprintf("Custom resource definition column (in JSONPath format): %s", c.JSONPath)),
			Cell: func(o object, now time.Time) any {
				path, ok := paths.Get().(*jsonpath.JSONPath)
				if !ok {
					return nil
				}
				defer paths.Put(path)
				return cell(c, path, o, now)
			},
		})
	}
	return columns
}

// cell shows the first value that a path finds, if it is of the column's type.
func cell(c v1.CustomResourceColumnDefinition, path *jsonpath.JSONPath, o object, now time.Time) any {
	fields := o.Visible
	if strings.Contains(c.JSONPath, "metadata") {
		fields = o.Whole
	}
	found, err := path.FindResults(fields())
	if err != nil || len(found) == 0 || len(found[0]) == 0 || found[0][0].Interface() == nil {
		return nil
	}
	var text strings.Builder
	if c.Type == "string" && path.PrintResults(&text, found[0][:1]) == nil {
		return text.String()
	}
	switch value := found[0][0].Interface().(type) {
	case int64:
		return map[string]any{"integer": value, "number": float64(value)}[c.Type]
	case float64:
		return map[string]any{"integer": int64(value), "number": value}[c.Type]
	case bool:
		return map[string]any{"boolean": value}[c.Type]
	case string:
		age := "<invalid>"
		if at, err := time.Parse(time.RFC3339, value); err == nil {
			age = kinds.Since(metav1.NewTime(at), now)
		}
		return map[string]any{"date": age}[c.Type]
	}
	return nil
}
