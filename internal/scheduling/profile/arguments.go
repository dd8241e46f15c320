package profile

import (
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// arguments is a profile's pluginConfig, from which each plugin takes its entry.
type arguments struct {
	at      check.Field
	entries []configv1.PluginConfig
	// index holds the entries that nobody has taken yet.
	index map[string]int
}

func newArguments(at check.Field, entries []configv1.PluginConfig) *arguments {
	a := &arguments{at, entries, map[string]int{}}
	for i, entry := range entries {
		if _, twice := a.index[entry.Name]; twice {
			at.Index(i).Child("name").Duplicate(entry.Name)
		}
		a.index[entry.Name] = i
	}
	return a
}

func (a *arguments) take(name string) (check.Field, []byte) {
	i, given := a.index[name]
	if !given {
		return a.at, nil
	}
	delete(a.index, name)
	return a.at.Index(i).Child("args"), a.entries[i].Args.Raw
}

func read[T any](a *arguments, name string) (at check.Field, args T) {
	at, raw := a.take(name)
	if err := decodeStrictly(raw, &args); err != nil {
		at.Forbidden("%v", err)
	}
	return at, args
}

func (a *arguments) refuseRest(known []plugin) {
	for i, entry := range a.entries {
		if _, left := a.index[entry.Name]; left && has(known, entry.Name) {
			a.at.Index(i).Child("name").Invalid(entry.Name, "takes no arguments")
		} else if left {
			a.at.Index(i).Child("name").Invalid(entry.Name, "there is no such plugin")
		}
	}
}
