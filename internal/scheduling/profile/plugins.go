package profile

import (
	"cmp"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/scheduling/rules"
	"github.com/proa-run/proa/scheduler/framework"
)

// maxWeight keeps the sum of weighted scores far from overflowing.
const maxWeight = 1 << 30

const prioritySort = "PrioritySort"

// plugin is what a name in a profile stands for.
type plugin struct {
	name   string
	weight int64
	filter rules.Filter
	score  rules.Score
	// points are the further points at which a built-in one may be named.
	points []string
	// own is set for a user's plugin.
	own framework.Plugin
}

func is[T any](p plugin) bool {
	_, ok := p.own.(T)
	return ok
}

// serves reports whether a plugin has anything to do at an extension point.
func (p plugin) serves(point string) bool {
	return slices.Contains(p.points, point) || map[string]bool{
		"multiPoint": true,
		"queueSort":  is[framework.QueueSorter](p),
		"preFilter":  p.filter != nil || is[framework.PreFilterer](p),
		"filter":     p.filter != nil || is[framework.Filterer](p),
		"postFilter": is[framework.PostFilterer](p),
		"preScore":   p.score != nil,
		"score":      p.score != nil || is[framework.Scorer](p),
		"reserve":    is[framework.Reserver](p),
		"permit":     is[framework.Permitter](p),
		"bind":       is[framework.Binder](p),
	}[point]
}

// choose applies one point's part of a profile to the plugins that are on without it.
func choose(at check.Field, point string, set configv1.PluginSet, known, on []plugin) (chosen []plugin) {
	find := func(at check.Field, name string) int {
		i := slices.IndexFunc(known, func(p plugin) bool { return p.name == name })
		if i < 0 {
			var names []string
			for _, p := range known {
				names = append(names, p.name)
			}
			at.Child("name").NotSupported(name, names...)
		}
		return i
	}
	at = at.Child(point)
	chosen = slices.DeleteFunc(slices.Clone(on), func(p plugin) bool { return !p.serves(point) })
	for at, off := range check.Items(at.Child("disabled"), set.Disabled) {
		if off.Name == "*" || find(at, off.Name) >= 0 {
			chosen = slices.DeleteFunc(chosen, func(p plugin) bool { return off.Name == "*" || p.name == off.Name })
		}
	}
	var seen []string
	for at, wanted := range check.Items(at.Child("enabled"), set.Enabled) {
		i := find(at, wanted.Name)
		if i < 0 {
			continue
		}
		p := known[i]
		if !p.serves(point) {
			at.Child("name").Invalid(p.name, "does nothing at %s", point)
		} else if slices.Contains(seen, p.name) {
			at.Child("name").Duplicate(p.name)
		}
		seen, p.weight = append(seen, p.name), int64(cmp.Or(ptr.Deref(wanted.Weight, 0), 1))
		check.Range(at.Child("weight"), p.weight, 0, maxWeight)
		if i = slices.IndexFunc(chosen, func(other plugin) bool { return other.name == p.name }); i >= 0 {
			chosen[i] = p
		} else {
			chosen = append(chosen, p)
		}
	}
	return chosen
}

func own[T any](plugins []plugin) (found []Named[T]) {
	for _, p := range plugins {
		if typed, ok := p.own.(T); ok {
			found = append(found, Named[T]{p.name, typed, p.weight})
		}
	}
	return found
}

func has(plugins []plugin, name string) bool {
	return slices.ContainsFunc(plugins, func(p plugin) bool { return p.name == name })
}

// assemble fills in a profile's plugins, and returns the one that it wants to sort the queue.
func (p *Profile) assemble(at check.Field, spec configv1.KubeSchedulerProfile, registered []Registration, retry func()) Named[framework.QueueSorter] {
	args := newArguments(at.Child("pluginConfig"), spec.PluginConfig)
	known := p.builtIn(args)
	for _, r := range registered {
		field, raw := args.take(r.Name)
		made, err := r.Factory(framework.Setup{Profile: p.Name, Args: raw, Retry: retry})
		next := plugin{name: r.Name, weight: 1, own: made}
		switch points := []string{"queueSort", "preFilter", "filter", "postFilter", "score", "reserve", "permit", "bind"}; {
		case err != nil:
			field.Forbidden("the plugin %s cannot start: %v", r.Name, err)
		case r.Name == "" || has(known, r.Name):
			at.Child("plugins").Forbidden("a plugin cannot be registered as %q: each needs a name of its own", r.Name)
		case !slices.ContainsFunc(points, next.serves):
			at.Child("plugins").Forbidden("the plugin %s, a %T, implements none of the framework's interfaces", r.Name, made)
		}
		known = append(known, next)
	}
	args.refuseRest(known)

	sets, at := ptr.Deref(spec.Plugins, configv1.Plugins{}), at.Child("plugins")
	on := choose(at, "multiPoint", sets.MultiPoint, known, known)
	point := func(name string, set configv1.PluginSet) []plugin { return choose(at, name, set, known, on) }
	filters, scores := point("filter", sets.Filter), point("score", sets.Score)
	for _, f := range filters {
		if f.filter != nil {
			p.Filters = append(p.Filters, Named[rules.Filter]{Name: f.name, Plugin: f.filter})
		}
	}
	for _, s := range scores {
		if s.score != nil {
			p.Scores = append(p.Scores, Named[rules.Score]{s.name, s.score, s.weight})
		}
	}
	postFilters, binders := point("postFilter", sets.PostFilter), point("bind", sets.Bind)
	p.HonoursGates, p.Preempts = has(point("preEnqueue", sets.PreEnqueue), "SchedulingGates"), has(postFilters, "DefaultPreemption")
	p.BindsVolumes, p.Binds = has(point("preBind", sets.PreBind), "VolumeBinding") && has(filters, "VolumeBinding"), has(binders, "DefaultBinder")
	p.PreFilterers, p.Filterers = own[framework.PreFilterer](point("preFilter", sets.PreFilter)), own[framework.Filterer](filters)
	p.PostFilterers, p.Scorers = own[framework.PostFilterer](postFilters), own[framework.Scorer](scores)
	p.Reservers, p.Permitters = own[framework.Reserver](point("reserve", sets.Reserve)), own[framework.Permitter](point("permit", sets.Permit))
	if p.Binders = own[framework.Binder](binders); len(binders) == 0 {
		at.Child("bind").Required("no plugin is left to bind pods")
	}
	// Built-in rules prepare themselves, and no plugin serves the other points. Their names are still checked.
	point("preScore", sets.PreScore)
	point("postBind", sets.PostBind)
	point("placementGenerate", sets.PlacementGenerate)
	point("placementScore", sets.PlacementScore)
	point("podGroupPostFilter", sets.PodGroupPostFilter)

	sorters := point("queueSort", sets.QueueSort)
	switch theirs := own[framework.QueueSorter](sorters); {
	case len(theirs) > 1:
		at.Child("queueSort").Forbidden("only one plugin can sort the queue, not %s and %s", theirs[0].Name, theirs[1].Name)
	case len(theirs) == 1:
		return theirs[0]
	case len(sorters) == 0:
		at.Child("queueSort").Required("no plugin is left to sort the queue")
	}
	return Named[framework.QueueSorter]{Name: prioritySort}
}
