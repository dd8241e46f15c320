package httpapi

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/auth"
)

var coreVersion = corev1.SchemeGroupVersion

// route is a subresource of the core group that is not the registry's.
type route struct {
	metav1.APIResource
	serve func(*Server, *call) error
}

func coreRoutes() []route {
	stream, proxy := []string{"create", "get"}, []string{"create", "delete", "get", "patch", "update"}
	return []route{
		{metav1.APIResource{Name: "pods/log", Namespaced: true, Kind: "Pod", Verbs: []string{"get"}}, (*Server).podLog},
		{metav1.APIResource{Name: "pods/exec", Namespaced: true, Kind: "PodExecOptions", Verbs: stream}, (*Server).podExec},
		{metav1.APIResource{Name: "pods/attach", Namespaced: true, Kind: "PodAttachOptions", Verbs: stream}, (*Server).podAttach},
		{metav1.APIResource{Name: "pods/portforward", Namespaced: true, Kind: "PodPortForwardOptions", Verbs: stream}, (*Server).podPortForward},
		{metav1.APIResource{Name: "pods/proxy", Namespaced: true, Kind: "PodProxyOptions", Verbs: proxy}, (*Server).proxyPod},
		{metav1.APIResource{Name: "services/proxy", Namespaced: true, Kind: "ServiceProxyOptions", Verbs: proxy}, (*Server).proxyService},
		{metav1.APIResource{Name: "nodes/proxy", Kind: "NodeProxyOptions", Verbs: proxy}, (*Server).proxyNode},
	}
}

// serveOtherRoute answers a call for a resource that the registry does not have.
func (s *Server) serveOtherRoute(c *call, resource schema.GroupVersionResource) error {
	for _, route := range coreRoutes() {
		if resource.GroupVersion() == coreVersion && route.Name == c.Resource+"/"+c.Subresource {
			c.served = true
			return route.serve(s, c)
		}
	}
	group, ok := s.group(resource.GroupVersion())
	if !ok {
		return errNoSuchPath
	}
	group.handler.ServeHTTP(&c.w, c.r.WithContext(auth.WithUser(c.r.Context(), c.User)))
	return nil
}
