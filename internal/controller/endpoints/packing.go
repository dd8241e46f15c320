package endpoints

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// layout is what the slices of one Service should say.
type layout struct {
	// meta is the metadata of a new slice. It has one owner.
	meta metav1.ObjectMeta
	// size is the most endpoints that a slice is given.
	size   int
	groups map[groupKey]*group
}

// group is the endpoints that may share a slice. One without endpoints gets an empty slice, which
// tells readers that the Service has none, as opposed to none known yet.
type group struct {
	ports     []discoveryv1.EndpointPort
	endpoints map[endpointKey]discoveryv1.Endpoint
}

type groupKey struct {
	addressType discoveryv1.AddressType
	ports       string
}

// endpointKey tells endpoints apart. Pods on a host's network share an address.
type endpointKey struct {
	address string
	target  types.UID
}

// changes are the writes that bring slices to a layout.
type changes struct{ create, update, delete []*discoveryv1.EndpointSlice }

func keyOfGroup(addressType discoveryv1.AddressType, ports []discoveryv1.EndpointPort) groupKey {
	words := make([]string, len(ports))
	for i, p := range ports {
		words[i] = fmt.Sprintf("%s/%s/%d/%s", ptr.Deref(p.Name, ""), ptr.Deref(p.Protocol, ""), ptr.Deref(p.Port, 0), ptr.Deref(p.AppProtocol, ""))
	}
	slices.Sort(words)
	return groupKey{addressType, strings.Join(words, " ")}
}

func keyOfEndpoint(e discoveryv1.Endpoint) endpointKey {
	key := endpointKey{address: strings.Join(e.Addresses, " ")}
	if e.TargetRef != nil {
		key.target = e.TargetRef.UID
	}
	return key
}

// add puts endpoints into their group, which it creates even if there are none.
func (l *layout) add(family corev1.IPFamily, ports []corev1.EndpointPort, endpoints ...discoveryv1.Endpoint) {
	converted := make([]discoveryv1.EndpointPort, len(ports))
	for i, p := range ports {
		// An unnamed port has the name "": proxies skip a port that has none.
		converted[i] = discoveryv1.EndpointPort{Name: &p.Name, Port: &p.Port, Protocol: &p.Protocol, AppProtocol: p.AppProtocol}
	}
	key := keyOfGroup(discoveryv1.AddressType(family), converted)
	if l.groups == nil {
		l.groups = map[groupKey]*group{}
	}
	if l.groups[key] == nil {
		l.groups[key] = &group{ports: converted, endpoints: map[endpointKey]discoveryv1.Endpoint{}}
	}
	for _, e := range endpoints {
		l.groups[key].endpoints[keyOfEndpoint(e)] = e
	}
}

// plan returns the writes that turn the existing slices into the layout. An endpoint stays in the
// slice that it is in, so one pod's change rewrites one slice.
func (l *layout) plan(existing []*discoveryv1.EndpointSlice) changes {
	var c changes
	byGroup := map[groupKey][]*discoveryv1.EndpointSlice{}
	for _, slice := range existing {
		switch key := keyOfGroup(slice.AddressType, slice.Ports); {
		case slice.DeletionTimestamp != nil:
		case l.groups[key] != nil && l.owns(slice):
			byGroup[key] = append(byGroup[key], slice)
		default:
			c.delete = append(c.delete, slice)
		}
	}
	for key := range l.groups {
		l.pack(key, byGroup[key], &c)
	}
	l.recycle(&c)
	return c
}

func (l *layout) owns(slice *discoveryv1.EndpointSlice) bool {
	owner := metav1.GetControllerOfNoCopy(slice)
	return owner != nil && owner.UID == l.meta.OwnerReferences[0].UID
}

// draft is the new content of an existing slice.
type draft struct {
	slice     *discoveryv1.EndpointSlice
	endpoints []discoveryv1.Endpoint
	changed   bool
}

// pack adds to c the writes for one group.
func (l *layout) pack(key groupKey, existing []*discoveryv1.EndpointSlice, c *changes) {
	g := l.groups[key]
	drafts, homeless := l.keepInPlace(g, existing)
	// A slice that is written anyway takes what it can. Another is touched only to save a create.
	for _, changed := range []bool{true, false} {
		for _, d := range drafts {
			n := min(max(l.size-len(d.endpoints), 0), len(homeless))
			if d.changed == changed && n > 0 && (changed || n == len(homeless)) {
				d.endpoints, homeless, d.changed = append(d.endpoints, homeless[:n]...), homeless[n:], true
			}
		}
	}
	for i, d := range drafts {
		switch placeholder := len(g.endpoints) == 0 && i == 0; {
		case len(d.endpoints) == 0 && !placeholder:
			c.delete = append(c.delete, d.slice)
		case d.changed:
			c.update = append(c.update, l.rewrite(d.slice, l.newSlice(key, d.endpoints)))
		}
	}
	for chunk := range slices.Chunk(homeless, l.size) {
		c.create = append(c.create, l.newSlice(key, chunk))
	}
	if len(g.endpoints) == 0 && len(drafts) == 0 {
		c.create = append(c.create, l.newSlice(key, nil))
	}
}

// keepInPlace brings the endpoints that have a slice up to date, and returns those that have none.
func (l *layout) keepInPlace(g *group, existing []*discoveryv1.EndpointSlice) ([]*draft, []discoveryv1.Endpoint) {
	unplaced := maps.Clone(g.endpoints)
	drafts := make([]*draft, len(existing))
	for i, slice := range existing {
		d := &draft{slice: slice}
		for _, e := range slice.Endpoints {
			if wanted, ok := unplaced[keyOfEndpoint(e)]; ok {
				d.endpoints = append(d.endpoints, wanted)
				delete(unplaced, keyOfEndpoint(e))
			}
		}
		d.changed = !equality.Semantic.DeepEqual(d.endpoints, slice.Endpoints) || !maps.Equal(slice.Labels, l.meta.Labels) ||
			l.meta.Annotations != nil && !maps.Equal(slice.Annotations, l.meta.Annotations)
		drafts[i] = d
	}
	return drafts, slices.SortedFunc(maps.Values(unplaced), func(a, b discoveryv1.Endpoint) int {
		return cmp.Compare(a.Addresses[0], b.Addresses[0])
	})
}

// recycle turns a create and a delete into one update, which readers see as one step.
func (l *layout) recycle(c *changes) {
	c.create = slices.DeleteFunc(c.create, func(fresh *discoveryv1.EndpointSlice) bool {
		i := slices.IndexFunc(c.delete, func(spare *discoveryv1.EndpointSlice) bool {
			return spare.AddressType == fresh.AddressType && l.owns(spare)
		})
		if i >= 0 {
			c.update = append(c.update, l.rewrite(c.delete[i], fresh))
			c.delete = slices.Delete(c.delete, i, i+1)
		}
		return i >= 0
	})
}

func (l *layout) newSlice(key groupKey, endpoints []discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	slice := discoveryv1.EndpointSlice{ObjectMeta: l.meta, AddressType: key.addressType, Ports: l.groups[key].ports, Endpoints: endpoints}
	return slice.DeepCopy()
}

// rewrite gives fresh the identity of old. A layout without annotations leaves those of others.
func (l *layout) rewrite(old, fresh *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	meta := old.ObjectMeta.DeepCopy()
	meta.Labels = fresh.Labels
	if l.meta.Annotations != nil {
		meta.Annotations = fresh.Annotations
	}
	fresh.ObjectMeta = *meta
	return fresh
}
