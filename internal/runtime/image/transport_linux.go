package image

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

// maxSilence ends a pull from a registry that has stopped sending. A slow one may take as long as it needs.
const maxSilence = time.Minute

// transport returns the way to registries. It follows HTTPS_PROXY.
func (r Registries) transport() *http.Transport {
	t := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dialImpatiently, ForceAttemptHTTP2: true, IdleConnTimeout: maxSilence / 2}
	if len(r.Authorities) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(r.Authorities)
		t.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return t
}

// encryptedOnly refuses plain HTTP, but for loopback. The library alone would fall back to it for any private
// address, and would follow a redirect to it.
type encryptedOnly struct{ next http.RoundTripper }

func (t encryptedOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" && !isLoopback(req.URL.Host) {
		return nil, fmt.Errorf("plain HTTP is allowed only on loopback, so %s must serve HTTPS", req.URL.Host)
	}
	return t.next.RoundTrip(req)
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func dialImpatiently(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: maxSilence / 2}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return impatientConn{conn}, nil
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(maxSilence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
