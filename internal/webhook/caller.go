// Package webhook owns the server's calls to other people's HTTPS servers: admission and conversion
// webhooks, aggregated APIs, and outside authenticators and authorizers. Such a server may hang,
// redirect or talk without end, so every call is bounded, and every failure has a cause.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"time"
)

const (
	// DefaultTimeout bounds a call whose context has no deadline.
	DefaultTimeout = 30 * time.Second
	// DefaultMaxAnswerBytes has room for a patch that replaces the largest object.
	DefaultMaxAnswerBytes = 16 << 20

	maxHeaderBytes  = 64 << 10
	idleConnections = 64
	idleTime        = 90 * time.Second
	httpsPort       = 443
)

// Target is a server to call: a URL, or else a Service and a path.
type Target struct {
	URL     string
	Service Service
	Path    string
	// CABundle holds the authorities to trust, in PEM. Without it, the system's are trusted.
	CABundle []byte
	// Insecure trusts any server, as an APIService may ask.
	Insecure bool
	// Certificate, if set, returns the client certificate to show.
	Certificate func() (*tls.Certificate, error)
	// Header is added to every Post.
	Header http.Header
	// MaxAnswerBytes bounds the answer to a Post. The default is [DefaultMaxAnswerBytes].
	MaxAnswerBytes int64
}

// Caller calls one target, and keeps its connections for the next call.
type Caller struct {
	target    Target
	url       url.URL
	services  *Services
	transport *http.Transport
}

// New returns a caller. It makes no connection yet. services may be nil if the target is a URL.
func New(target Target, services *Services) (*Caller, error) {
	c := &Caller{target: target, services: services}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: target.Insecure} //nolint:gosec // Only on request.
	if len(target.CABundle) > 0 {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(target.CABundle) {
			return nil, &Error{Cause: TLS, Address: target.String(), Err: errors.New("the caBundle holds no PEM certificate")}
		}
	}
	if target.Certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return target.Certificate() }
	}
	// HTTP/1.1 alone: a call that times out takes its connection with it, so a dead peer is not
	// asked again on the same one, and upgrades can pass.
	c.transport = &http.Transport{
		TLSClientConfig: config, TLSHandshakeTimeout: DefaultTimeout, DisableCompression: true,
		MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: idleTime, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	if target.URL == "" {
		c.url = url.URL{Scheme: "https", Host: target.Service.hostPort(), Path: path.Join("/", target.Path)}
		config.ServerName, c.transport.DialContext = target.Service.host(), services.dial
		return c, nil
	}
	parsed, err := url.Parse(target.URL)
	if err != nil || parsed.Scheme != "https" || parsed.Host == "" {
		return nil, fmt.Errorf("%q is not a URL that starts with https://", target.URL)
	}
	// Upstream cleans the path, and envtest writes one with two slashes.
	parsed.Path, parsed.RawPath = path.Join("/", parsed.Path), ""
	c.url = *parsed
	c.transport.Proxy, c.transport.DialContext = http.ProxyFromEnvironment, (&net.Dialer{Timeout: DefaultTimeout}).DialContext
	return c, nil
}

// String returns the target as a URL.
func (t Target) String() string { return cmp.Or(t.URL, "https://"+t.Service.hostPort()+t.Path) }

// URL returns where a Post goes.
func (c *Caller) URL() *url.URL { return new(c.url) }

// Close lets go of the connections. Calls in flight finish.
func (c *Caller) Close() { c.transport.CloseIdleConnections() }

// RoundTrip sends a request for the target's host as it is, and bounds neither time nor size: it is
// for proxies. Its errors are of type [*Error].
func (c *Caller) RoundTrip(r *http.Request) (*http.Response, error) {
	if c.target.URL == "" {
		endpoint, err := c.services.Pick(c.target.Service)
		if err != nil {
			return nil, &Error{Cause: NoEndpoint, Address: c.target.String(), Err: err}
		}
		// Connections are kept by address, so none is reused for an endpoint that is no longer ready.
		r = r.WithContext(context.WithValue(r.Context(), endpointKey{}, endpoint))
		r.Host, r.URL = c.url.Host, new(*r.URL)
		r.URL.Host = endpoint.Address
	}
	answer, err := c.transport.RoundTrip(r)
	if err != nil {
		return nil, c.failed(r.Context(), err)
	}
	return answer, nil
}

// Post sends JSON, and returns the body of a successful answer. Like upstream, it tells the server
// how long it will wait. Its errors are of type [*Error].
func (c *Caller) Post(ctx context.Context, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, DefaultTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	to := c.url
	if to.RawQuery == "" {
		to.RawQuery = "timeout=" + strconv.Itoa(int((time.Until(deadline)+time.Second-1)/time.Second)) + "s"
	}
	return c.exchange(ctx, http.MethodPost, &to, body)
}

// Get is Post for a document at another path of the target's host.
func (c *Caller) Get(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, DefaultTimeout)
	defer cancel()
	return c.exchange(ctx, http.MethodGet, &url.URL{Scheme: c.url.Scheme, Host: c.url.Host, Path: path}, nil)
}

func (c *Caller) exchange(ctx context.Context, method string, to *url.URL, body []byte) ([]byte, error) {
	r, err := http.NewRequestWithContext(ctx, method, to.String(), bytes.NewReader(body))
	if err != nil {
		return nil, c.failed(ctx, err)
	}
	if c.target.Header != nil {
		r.Header = c.target.Header.Clone()
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json")
	r.Header.Set("User-Agent", "proa")
	// This is not sent. It lets the transport try again if the server had closed a kept connection.
	r.Header["Idempotency-Key"] = nil
	answer, err := c.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode < http.StatusOK || answer.StatusCode >= http.StatusMultipleChoices {
		return nil, c.refusal(answer)
	}
	limit := cmp.Or(c.target.MaxAnswerBytes, DefaultMaxAnswerBytes)
	text, err := io.ReadAll(io.LimitReader(answer.Body, limit+1))
	if err != nil {
		return nil, c.failed(ctx, err)
	}
	if int64(len(text)) > limit {
		return nil, &Error{Cause: TooLarge, Address: c.target.String(), Err: fmt.Errorf("the answer is longer than %d bytes", limit)}
	}
	return text, nil
}
