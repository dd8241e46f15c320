package httpapi

import (
	"cmp"
	"net"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/registry"
	"github.com/proa-run/proa/internal/store"
)

const (
	// A list takes one more seat for each objectsPerSeat that it may have to send, up to listSeats.
	objectsPerSeat = 50
	listSeats      = 64
)

// guard stands before every route: it finds out who asks, records that, and refuses what they may not do.
func (s *Server) guard(c *call) error {
	c.readSelectors()
	ctx := c.r.Context()
	var user registry.User
	var err error
	s.Registry.Insist(ctx, func() bool { user, err = s.Authenticator.Authenticate(c.r); return err == nil })
	if err == nil {
		c.User = user
	}
	if c.audit = s.Audit.Begin(c.r, c.Access); c.audit != nil {
		c.w.Header().Set("Audit-Id", c.audit.ID())
		c.request.Annotate = c.audit.Annotate
	}
	if err != nil {
		// A stale cache may lack the token's account, and a client that is told 401 gives up.
		return cmp.Or[error](s.Registry.Contact(), apierrors.NewUnauthorized("Unauthorized: "+err.Error()))
	}
	c.actor = user
	if acted, err := s.Authorizer.Impersonate(ctx, user, c.r.Header); err != nil {
		return err
	} else if acted != nil {
		c.User = *acted
		c.audit.Impersonates(acted)
	}
	auth.Strip(c.r.Header)
	var decision auth.Decision
	s.Registry.Insist(ctx, func() bool { decision = s.Authorizer.Decide(ctx, c.Access); return decision.Allowed })
	if c.audit != nil {
		c.audit.Annotate("authorization.k8s.io/decision", map[bool]string{true: "allow", false: "forbid"}[decision.Allowed])
		c.audit.Annotate("authorization.k8s.io/reason", decision.Reason)
	}
	if c.Verb == "update" || c.Verb == "patch" {
		creation := c.Access
		creation.Verb = "create"
		c.request.MayCreate = func() error { return s.Authorizer.Check(ctx, creation) }
	}
	err = decision.Refusal(c.Access)
	c.Name = c.pathName
	return err
}

// readSelectors gives authorizers a collection's selectors. One that names an object asks for that object.
func (c *call) readSelectors() {
	c.pathName = c.Name
	onFields, onLabels := c.query.Get("fieldSelector"), c.query.Get("labelSelector")
	if c.Name != "" || len(onFields)+len(onLabels) == 0 || max(len(onFields), len(onLabels)) > maxSelectorBytes ||
		c.Verb != "list" && c.Verb != "watch" && c.Verb != "deletecollection" {
		return
	}
	c.Labels, _ = labels.ParseToRequirements(onLabels)
	if selector, err := fields.ParseSelector(onFields); err == nil {
		c.Fields = selector.Requirements()
		if name, ok := selector.RequiresExactMatch(store.NameField); ok && c.Verb != "deletecollection" {
			c.Name = name
		}
	}
}

// streams reports whether a call may last for as long as its client likes.
func (c *call) streams() bool {
	return c.Verb == "watch" || slices.Contains([]string{"log", "exec", "attach", "portforward", "proxy"}, c.Subresource) || strings.HasPrefix(c.Path, "/debug/")
}

// takeSeats waits for the call's turn. Heartbeats, leases and health checks have a hall of their own.
func (s *Server) takeSeats(c *call) (leave func(), err error) {
	hall, seats, name := s.hall, 1, c.actor.Username
	switch first, _, _ := strings.Cut(strings.TrimPrefix(c.Path, "/"), "/"); {
	case c.streams(), strings.HasPrefix(c.Path, "/proa/agent/"):
		c.audit.Streams()
		return func() {}, nil
	case c.Verb == "list" || c.Verb == "deletecollection":
		if !slices.ContainsFunc(c.Fields, func(term fields.Requirement) bool { return term.Field == store.NameField && term.Operator != "!=" }) {
			seats = min(1+s.Registry.Len(schema.GroupVersionResource{Group: c.Group, Version: c.Version, Resource: c.Resource})/objectsPerSeat, listSeats)
		}
	case c.Resource == "leases", c.FullResource() == "nodes/status", first == "readyz", first == "livez", first == "healthz":
		hall = s.vitalHall
	}
	if name == auth.Anonymous {
		host, _, _ := net.SplitHostPort(c.r.RemoteAddr)
		name += "@" + host
	}
	if leave, err = hall.Take(c.r.Context(), name, seats, slices.Contains(c.actor.Groups, auth.Masters)); err != nil {
		return nil, apierrors.NewTooManyRequests(err.Error()+"; try again in a moment", 1)
	}
	return leave, nil
}
