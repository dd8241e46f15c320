package apiservices

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/registry"
)

// ProxyName is the name in the front proxy's certificate.
const ProxyName = "front-proxy-client"

var prober = registry.User{Username: "system:kube-aggregator", Groups: []string{auth.Masters}}

// identify names a user to a server that trusts the front proxy.
func identify(h http.Header, u registry.User) http.Header {
	h.Set(auth.UserHeader, u.Username)
	if h[auth.GroupHeader] = u.Groups; u.UID != "" {
		h.Set(auth.UIDHeader, u.UID)
	}
	for key, values := range u.Extra {
		var escaped strings.Builder
		for _, b := range []byte(key) {
			if 'a' <= b && b <= 'z' || '0' <= b && b <= '9' || b == '.' || b == '-' {
				escaped.WriteByte(b)
			} else {
				fmt.Fprintf(&escaped, "%%%02X", b)
			}
		}
		h[http.CanonicalHeaderKey(auth.ExtraHeaderPrefix+escaped.String())] = values
	}
	return h
}

// ServeHTTP passes on a request that has been authorized, and stripped of its credentials.
func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refuse := func(w http.ResponseWriter, _ *http.Request, cause error) {
		status := apierrors.NewServiceUnavailable(fmt.Sprintf("the server of %s is not available: %v", versionOf(b.spec), cause)).Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusServiceUnavailable)
		_ = json.NewEncoder(w).Encode(status)
	}
	if b.down != nil {
		refuse(w, r, b.down)
		return
	}
	(&httputil.ReverseProxy{
		Transport: b.caller, FlushInterval: -1, ErrorHandler: refuse,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(b.caller.URL())
			p.SetXForwarded()
			identify(p.Out.Header, auth.UserOf(r.Context()))
		},
		ModifyResponse: func(answer *http.Response) error {
			// A client would follow it with its credentials.
			if answer.StatusCode/100 == 3 && answer.Header.Get("Location") != "" {
				return fmt.Errorf("it answered %d, and redirects are not passed on", answer.StatusCode)
			}
			return nil
		},
	}).ServeHTTP(w, r)
}

// Trust returns the ConfigMap from which aggregated servers learn whom to believe.
func Trust(clientCAs, proxyCA []byte) *corev1.ConfigMap {
	list := func(item string) string { return `["` + item + `"]` }
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"},
		Data: map[string]string{
			"client-ca-file": string(clientCAs), "requestheader-client-ca-file": string(proxyCA), "requestheader-allowed-names": list(ProxyName),
			"requestheader-username-headers": list(auth.UserHeader), "requestheader-uid-headers": list(auth.UIDHeader),
			"requestheader-group-headers": list(auth.GroupHeader), "requestheader-extra-headers-prefix": list(auth.ExtraHeaderPrefix),
		},
	}
}
