package cluster

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/fleet"
	"github.com/proa-run/proa/internal/httpapi"
	"github.com/proa-run/proa/internal/kinds/core"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/servers"
)

const (
	// drainTime is how long requests in flight get to finish when the server stops.
	drainTime = time.Second
	// maxStreams is the number of requests that one HTTP/2 connection may have open.
	maxStreams = 1000
)

// front is the server's listeners.
type front struct {
	listener net.Listener
	server   *http.Server
	serving  sync.WaitGroup
	// advertise is the address that the user has named, if any.
	advertise netip.Addr
	// api is nil until the server has started.
	api atomic.Pointer[httpapi.Server]
	// also holds, as keys, further addresses for the certificate.
	also  sync.Map
	close func() error
}

// listen takes the port before anything slow happens, so that a taken one fails at once. Clients
// that come early wait in the kernel's queue.
func (c *Cluster) listen(context.Context) error {
	listener, err := listenOn(c.config.Listen)
	if err != nil {
		return err
	}
	c.front = &front{listener: listener, advertise: c.config.Advertise}
	c.onStop(func() error {
		// Once it has served, it is closed already.
		_ = listener.Close()
		return nil
	})
	if c.config.Advertise.IsValid() && c.front.bound().Addr().IsLoopback() {
		return fmt.Errorf("nobody could reach %s, as the server listens only on loopback: add --listen 0.0.0.0:%d", c.config.Advertise, c.front.bound().Port())
	}
	return nil
}

func listenOn(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; choose another with --listen", address)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return listener, nil
}

func (f *front) bound() netip.AddrPort {
	address := f.listener.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// local is where a client on this machine reaches the server.
func (f *front) local() netip.AddrPort {
	if address := f.bound(); !address.Addr().IsUnspecified() {
		return address
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), f.bound().Port())
}

// addresses returns those that the server can be reached at.
func (f *front) addresses() []netip.Addr {
	if !f.bound().Addr().IsUnspecified() {
		return []netip.Addr{f.bound().Addr()}
	}
	var addresses []netip.Addr
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses
}

// advertised is where the `kubernetes` Service leads.
func (f *front) advertised() netip.AddrPort {
	for _, address := range append([]netip.Addr{f.advertise}, f.addresses()...) {
		if address.Is4() && address.IsGlobalUnicast() {
			return netip.AddrPortFrom(address, f.bound().Port())
		}
	}
	return f.local()
}

// hosts returns the names and addresses for the server's certificate.
func (c *Cluster) hosts() []string {
	hosts := []string{
		"localhost", "127.0.0.1", "::1", fleet.ServerName, c.front.advertised().Addr().String(), core.FirstServiceIP(c.config.ServiceCIDR).String(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	}
	if name, err := os.Hostname(); err == nil && strconv.QuoteToASCII(name) == `"`+name+`"` {
		hosts = append(hosts, name)
	}
	if name, _, _ := net.SplitHostPort(c.config.Listen); name != "" {
		hosts = append(hosts, name)
	}
	for _, address := range c.front.addresses() {
		hosts = append(hosts, address.String())
	}
	for address := range c.front.also.Range {
		hosts = append(hosts, address.(netip.Addr).String())
	}
	return append(hosts, c.config.Security.Hosts...)
}

// serve writes the kubeconfig, and opens the API.
func (c *Cluster) serve(context.Context) error {
	if err := c.writeKubeconfig(); err != nil {
		return fmt.Errorf("cannot write the kubeconfig: %w", err)
	}
	if c.config.Snapshots.Interval > 0 {
		if err := c.runAll(loop.Part{Name: "snapshots", Start: c.config.Snapshots.Of(c.snapshotSource())}); err != nil {
			return err
		}
	}
	c.front.api.Store(c.api)
	if c.front.server == nil {
		return c.openFront()
	}
	// It must close before the parts stop.
	c.onStop(c.front.close)
	return nil
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if api := f.api.Load(); api != nil {
		api.ServeHTTP(w, r)
		return
	}
	if r.URL.Path == "/livez" {
		_, _ = io.WriteString(w, "ok")
		return
	}
	status := apierrors.NewServiceUnavailable("the server is starting, and waits for a majority of the servers").Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusServiceUnavailable)
	_ = json.NewEncoder(w).Encode(status)
}

// openFront begins to answer.
func (c *Cluster) openFront() error {
	own := &renewing{hosts: c.hosts, issue: c.keys.CA.IssueServer}
	certificate := own
	if s := c.config.Security; s.CertificateFile != "" {
		certificate = &renewing{hosts: c.hosts, issue: func(...string) (tls.Certificate, error) { return tls.LoadX509KeyPair(s.CertificateFile, s.KeyFile) }}
	}
	choose := func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == fleet.ServerName {
			return own.get()
		}
		return certificate.get()
	}
	if _, err := certificate.get(); err != nil {
		return err
	}
	requests, endRequests := context.WithCancel(context.Background())
	f := c.front
	f.server = &http.Server{
		Handler:     f,
		BaseContext: func(net.Listener) context.Context { return requests },
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context { return auth.WithConnection(ctx) },
		TLSConfig: &tls.Config{
			GetCertificate: choose, ClientAuth: tls.RequestClientCert,
			MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
		},
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxStreams},
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          slog.NewLogLogger(c.config.Log.Handler(), slog.LevelDebug),
	}
	c.accept(f.listener)
	f.close = sync.OnceValue(func() error {
		// Watches would never finish by themselves. A write that has reached etcd still does.
		endRequests()
		ctx, cancel := context.WithTimeout(context.Background(), drainTime)
		defer cancel()
		if api := f.api.Load(); api != nil {
			api.Drain(ctx)
		}
		err := f.server.Close()
		f.serving.Wait()
		return err
	})
	c.onStop(f.close)
	return nil
}

func (c *Cluster) accept(listener net.Listener) {
	f := c.front
	f.serving.Go(func() {
		if err := f.server.Serve(tls.NewListener(listener, f.server.TLSConfig)); !errors.Is(err, http.ErrServerClosed) {
			c.config.Log.Error("the server no longer accepts connections", "address", listener.Addr(), "error", err)
		}
	})
}

// ListenAlso serves the API at the same port of another address, and returns where that is.
func (c *Cluster) ListenAlso(address netip.Addr) (netip.AddrPort, error) {
	bound := c.front.bound()
	also := netip.AddrPortFrom(address, bound.Port())
	if !bound.Addr().IsUnspecified() && also != bound {
		listener, err := listenOn(also.String())
		if err != nil {
			return also, err
		}
		c.accept(listener)
	}
	return also, nil
}

// ServePodsAt makes the `kubernetes` Service lead to an address of the cluster's own, which outlasts
// the host's, unless the user has named one.
func (c *Cluster) ServePodsAt(address netip.Addr) error {
	c.front.also.Store(address, true)
	also, err := c.ListenAlso(address)
	if err == nil && !c.config.Advertise.IsValid() {
		c.server.Describe(func(r *servers.Record) { r.Endpoint = also })
	}
	return err
}

// Advertised returns the address at which other machines reach the server, if there is one.
func (c *Cluster) Advertised() (netip.Addr, bool) {
	address := c.front.advertised().Addr()
	return address, address.Is4() && address.IsGlobalUnicast()
}
