package httpapi

import (
	"net/http"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// servedGroup is an API group version that is not the registry's.
type servedGroup struct {
	resources []metav1.APIResource
	handler   http.Handler
	// stale marks an aggregated API that does not answer.
	stale bool
}

// ServeGroup lists an API group version in discovery, and passes its requests to handler.
func (s *Server) ServeGroup(resources metav1.APIResourceList, handler http.Handler) error {
	version, err := schema.ParseGroupVersion(resources.GroupVersion)
	if err == nil {
		s.setGroup(s.groups, version, servedGroup{resources: resources.APIResources, handler: handler})
	}
	return err
}

// Aggregate is ServeGroup for an APIService, which comes first. A nil handler takes it away.
func (s *Server) Aggregate(version schema.GroupVersion, resources []metav1.APIResource, available bool, handler http.Handler) {
	s.setGroup(s.aggregated, version, servedGroup{resources, handler, !available})
}

func (s *Server) setGroup(groups map[schema.GroupVersion]servedGroup, version schema.GroupVersion, group servedGroup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if groups[version] = group; group.handler == nil {
		delete(groups, version)
	}
	s.discovery = sync.OnceValue(s.discover)
}

func (s *Server) group(version schema.GroupVersion) (group servedGroup, ok bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if group, ok = s.aggregated[version]; !ok {
		group, ok = s.groups[version]
	}
	return group, ok
}
