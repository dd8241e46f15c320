package httpapi

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/proa-run/proa/internal/store"
	"github.com/proa-run/proa/internal/webhook"
)

// proxyService passes a call for services/[SCHEME:]NAME[:PORT]/proxy/PATH on to a ready endpoint.
func (s *Server) proxyService(c *call) error {
	scheme, name, port, valid := utilnet.SplitSchemeNamePort(c.Name)
	if !valid {
		return apierrors.NewBadRequest(fmt.Sprintf("%q is not of the form [SCHEME:]NAME[:PORT]", c.Name))
	}
	number, err := s.Services.PortOf(store.Key{Namespace: c.Namespace, Name: name}, port)
	if err != nil {
		return err
	}
	endpoint, err := s.Services.Pick(webhook.Service{Namespace: c.Namespace, Name: name, Port: number})
	// Whoever may edit a Service must not thereby reach what only the server's machine can.
	if err == nil && endpoint.External {
		err = fmt.Errorf("the Service %s leads outside the cluster", name)
	}
	if err != nil {
		return apierrors.NewServiceUnavailable(err.Error())
	}
	if scheme == "" {
		scheme = "http"
	}
	_, path, _ := strings.Cut(c.Path, "/"+c.Name+"/proxy")
	(&httputil.ReverseProxy{
		FlushInterval: -1,
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return s.Services.Dial(ctx, endpoint) },
			// As upstream, the server knows no authority for what runs in pods.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true,
		},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL = &url.URL{Scheme: scheme, Host: endpoint.Address, Path: path, RawQuery: p.In.URL.RawQuery}
			p.SetXForwarded()
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) {
			err = apierrors.NewServiceUnavailable(fmt.Sprintf("the Service %s cannot be reached: %v", name, cause))
		},
	}).ServeHTTP(&c.w, c.r)
	return err
}
