package httpapi

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"

	"github.com/munnerz/goautoneg"
	discoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/registry"
)

const aggregatedKind = "APIGroupDiscoveryList"

func (s *Server) routeDiscovery() {
	route := func(path string, document func(*discovery, *call) runtime.Object) {
		handler := func(w http.ResponseWriter, r *http.Request) {
			c := s.newCall(w, r)
			if err := c.sendDiscovery(document(s.discovered(), c)); err != nil {
				c.fail(err)
			}
		}
		s.paths.HandleFunc(path, handler)
		s.paths.HandleFunc(path+"/{$}", handler)
	}
	route("/api", (*discovery).coreVersions)
	route("/apis", (*discovery).namedGroups)
	route("/apis/{group}", (*discovery).group)
	route("/api/{version}", (*discovery).groupVersion)
	route("/apis/{group}/{version}", (*discovery).groupVersion)
	s.paths.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", string(codec.JSON))
		_, _ = fmt.Fprintln(w, `{"paths":["/api","/apis","/healthz","/livez","/metrics","/openapi/v2","/openapi/v3","/readyz","/version"]}`)
	})
}

func plain(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func (d *discovery) coreVersions(c *call) runtime.Object {
	if c.wantsAggregated() {
		return d.aggregated(d.groups[:1])
	}
	return &metav1.APIVersions{
		TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"},
		ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{{ClientCIDR: "0.0.0.0/0", ServerAddress: c.r.Host}},
	}
}

func (d *discovery) namedGroups(c *call) runtime.Object {
	if c.wantsAggregated() {
		return d.aggregated(d.groups[1:])
	}
	return &metav1.APIGroupList{TypeMeta: plain("APIGroupList"), Groups: d.groups[1:]}
}

func (d *discovery) group(c *call) runtime.Object {
	i := slices.IndexFunc(d.groups, func(g metav1.APIGroup) bool { return g.Name == c.r.PathValue("group") })
	if i < 0 {
		return nil
	}
	group := d.groups[i]
	group.TypeMeta = plain("APIGroup")
	return &group
}

func (d *discovery) groupVersion(c *call) runtime.Object {
	gv := schema.GroupVersion{Group: c.r.PathValue("group"), Version: c.r.PathValue("version")}
	if d.resources[gv] == nil {
		return nil
	}
	if d.stale[gv] {
		return statusOf(apierrors.NewServiceUnavailable("the server of " + gv.String() + " does not answer; its APIService says why"))
	}
	return &metav1.APIResourceList{TypeMeta: plain("APIResourceList"), GroupVersion: gv.String(), APIResources: d.resources[gv]}
}

// wantsAggregated reports whether the client prefers the one aggregated form that is served to the
// plain one. If so it settles the answer's format.
func (c *call) wantsAggregated() bool {
	for _, clause := range goautoneg.ParseAccept(c.r.Header.Get("Accept")) {
		form := accepted{format: formatOf(clause)}
		switch {
		case !c.canGive(form):
		case clause.Params["as"] == "":
			return false
		case clause.Params["as"] == aggregatedKind && clause.Params["g"] == discoveryv2.GroupName && clause.Params["v"] == "v2":
			c.accepted = accepted{format: form.format, as: aggregatedKind}
			return true
		}
	}
	return false
}

func (c *call) sendDiscovery(document runtime.Object) error {
	if document == nil {
		return errNoSuchPath
	}
	if c.r.Method != http.MethodGet && c.r.Method != http.MethodHead {
		return errNoSuchMethod
	}
	if status, ok := document.(*metav1.Status); ok {
		return &apierrors.StatusError{ErrStatus: *status}
	}
	if c.accepted.as != aggregatedKind {
		// A client that asks only for a form that is not served gets plain JSON, not a refusal.
		_ = c.negotiate()
		return c.send(http.StatusOK, registry.Item{Object: document})
	}
	body, err := c.encode(c.accepted.format, registry.Item{Object: document})
	if err != nil {
		return err
	}
	etag := fmt.Sprintf(`"%X"`, sha256.Sum256(body))
	c.w.Header().Set("ETag", etag)
	c.w.Header().Set("Vary", "Accept")
	c.w.Header().Set("Cache-Control", "public")
	if c.r.Header.Get("If-None-Match") == etag {
		c.w.WriteHeader(http.StatusNotModified)
		return nil
	}
	c.w.Header().Set("Content-Type", fmt.Sprintf("%s;g=%s;v=v2;as=%s", c.accepted.format, discoveryv2.GroupName, aggregatedKind))
	_, _ = c.w.Write(body)
	return nil
}
