// Package tunnel lets the server call an agent over a connection that the agent has opened, so that
// nodes need no open port. The connection is upgraded from HTTP/1.1 and carries yamux; each of its
// streams is an HTTP/1.1 connection to the agent's routes.
package tunnel

import (
	"bufio"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	protocol = "proa-stream"
	dialPath = "/dial"
	// patience bounds the opening of a stream.
	patience = 15 * time.Second
)

func config() *yamux.Config {
	c := yamux.DefaultConfig()
	c.KeepAliveInterval, c.StreamOpenTimeout, c.LogOutput = 5*time.Second, patience, io.Discard
	return c
}

// stream is a connection whose first bytes a reader may already hold.
type stream struct {
	net.Conn
	buffered *bufio.Reader
}

func (s stream) Read(p []byte) (int, error) { return s.buffered.Read(p) }

// Accept turns a request that [Open] made into a plain connection. If it fails, it has answered.
func Accept(w http.ResponseWriter, r *http.Request) (net.Conn, bool) {
	if r.Header.Get("Upgrade") == protocol {
		if conn, buffers, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n") // the next use fails too
			return stream{conn, buffers.Reader}, true
		}
	}
	http.Error(w, "this route needs an upgrade from HTTP/1.1 to "+protocol, http.StatusBadRequest)
	return nil, false
}

// Open asks for a plain connection at a URL, through a transport that speaks HTTP/1.1. ctx bounds only the asking.
func Open(ctx context.Context, transport http.RoundTripper, url string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var raw net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { raw = info.Conn }})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	return stream{raw, bufio.NewReader(response.Body)}, nil
}

// WithDial adds the route that [Remote.Dial] calls.
func WithDial(routes http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", routes)
	mux.Handle(dialPath, Bridge(func(r *http.Request) (net.Conn, error) {
		return (&net.Dialer{Timeout: patience}).DialContext(r.Context(), "tcp", r.URL.Query().Get("address"))
	}))
	return mux
}

// Serve is the agent's end. It answers with routes until the connection breaks or ctx ends.
func Serve(ctx context.Context, conn net.Conn, routes http.Handler) error {
	session, err := yamux.Client(conn, config())
	if err != nil {
		return err
	}
	server := &http.Server{Handler: routes, ErrorLog: log.New(io.Discard, "", 0)}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	return server.Serve(session)
}

// Bridge returns the handler that joins a caller of [Open] to what dial returns.
func Bridge(dial func(*http.Request) (net.Conn, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		server, err := dial(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer server.Close()
		if caller, ok := Accept(w, r); ok {
			defer caller.Close()
			go func() { _, _ = io.Copy(server, caller); _ = server.Close() }()
			_, _ = io.Copy(caller, server)
		}
	}
}

// Agent is the server's end.
type Agent struct {
	*yamux.Session
	Remote
}

// To returns the server's end of a connection.
func To(conn net.Conn) (*Agent, error) {
	session, err := yamux.Server(conn, config())
	dial := func(context.Context, string, string) (net.Conn, error) { return session.Open() }
	return &Agent{session, Remote{&http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}, "http://agent"}}, err
}
