package dashboard

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/explain/reader"
)

var (
	podsResource  = corev1.SchemeGroupVersion.WithResource("pods")
	nodesResource = corev1.SchemeGroupVersion.WithResource("nodes")
)

// Followed are the resources that the page's reader should watch: those that it shows, or that change what is unwell.
func Followed() []client.Resource {
	core, apps := corev1.SchemeGroupVersion.WithResource, appsv1.SchemeGroupVersion.WithResource
	return append(workloadResources(), podsResource, nodesResource, reader.Events, apps("replicasets"), core("services"),
		core("namespaces"), core("persistentvolumeclaims"), core("persistentvolumes"),
		networkingv1.SchemeGroupVersion.WithResource("ingresses"), policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"))
}

// unread names what a view has had to leave out.
type unread []string

// list returns what the user may see of a resource, which may be only the own namespace's.
func (s *Server) list(ctx context.Context, r client.Resource, namespaced bool, left *unread) []client.Object {
	namespace := map[bool]string{true: s.Namespace}[namespaced]
	objects, err := s.reader.List(ctx, r, namespace)
	if apierrors.IsForbidden(err) && namespaced && namespace == "" {
		if objects, err = s.reader.List(ctx, r, s.reader.Namespace); err == nil {
			*left = append(*left, fmt.Sprintf("you may list %s only in the namespace %s", r.Resource, s.reader.Namespace))
		}
	}
	if apierrors.IsForbidden(err) {
		*left = append(*left, "you may not list "+r.Resource)
	} else if err != nil {
		*left = append(*left, fmt.Sprintf("cannot list %s: %v", r.Resource, err))
	}
	return objects
}

// A table has at first firstRows, and the user can ask for up to mostRows.
const firstRows, mostRows = 100, 5000

// table is the first of the rows that match a filter.
type table[Row any] struct {
	Rows   []Row  `json:"rows"`
	Total  int    `json:"total"`
	Unread unread `json:"unread,omitempty"`
}

type row interface {
	// words are what a filter is held against.
	words() string
	unwell() bool
}

// tabulate keeps the rows' order, but for the unwell, which come first.
func tabulate[Row row](rows []Row, query url.Values, left unread) table[Row] {
	var unwell, well []Row
	terms := strings.Fields(strings.ToLower(query.Get("filter")))
	for _, r := range rows {
		switch {
		case slices.ContainsFunc(terms, func(term string) bool { return !strings.Contains(strings.ToLower(r.words()), term) }):
		case r.unwell():
			unwell = append(unwell, r)
		default:
			well = append(well, r)
		}
	}
	rows = append(append([]Row{}, unwell...), well...)
	limit, _ := strconv.Atoi(query.Get("limit"))
	return table[Row]{rows[:min(len(rows), max(limit, firstRows), mostRows)], len(rows), left}
}
