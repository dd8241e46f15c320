package auth

import (
	"fmt"
	"slices"

	"github.com/proa-run/proa/internal/registry"
)

// publicPaths answer anyone.
var publicPaths = []string{"/healthz", "/livez", "/readyz", "/version", "/version/"}

// Access is what a user asks to do: a verb on a resource, or else on a path.
type Access struct {
	User registry.User
	Verb string
	Path string

	Group, Version, Resource, Subresource string
	Namespace, Name                       string
}

// String words the access as a refusal does.
func (a Access) String() string {
	if a.Resource == "" {
		return fmt.Sprintf("%s path %q", a.Verb, a.Path)
	}
	resource, scope := a.Resource, "at the cluster scope"
	if a.Subresource != "" {
		resource += "/" + a.Subresource
	}
	if a.Namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", a.Namespace)
	}
	return fmt.Sprintf("%s resource %q in API group %q %s", a.Verb, resource, a.Group, scope)
}

// Allowed reports whether an access may go ahead. Administrators may do anything, and others only
// see that the server is up.
func Allowed(a Access) bool {
	return slices.Contains(a.User.Groups, Masters) || a.Resource == "" && a.Verb == "get" && slices.Contains(publicPaths, a.Path)
}
