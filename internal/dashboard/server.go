// Package dashboard serves a live page of any cluster. It only reads, with its user's credentials,
// and answers only the browser that has used its one-time link.
//
// The page's source is in web. `make web` builds it into static, which is committed, so that a
// plain `go build` needs no Node.
package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/proa-run/proa/internal/explain/reader"
	"github.com/proa-run/proa/internal/scheduling/profile"
)

//go:embed static
var static embed.FS

// Options say what the page shows.
type Options struct {
	// Namespace is the only one to show, if set.
	Namespace string
	// SchedulerConfig is the path of the configuration that the cluster's scheduler runs with, if any.
	SchedulerConfig string
}

// Server is a page that listens.
type Server struct {
	Options
	reader   *reader.Reader
	listener net.Listener
	// token is traded once for key. That is no cookie, since every port of a host would be sent one.
	token, key string
	traded     atomic.Bool
}

// Open checks that the cluster answers, and takes a port of loopback; 0 is any.
func Open(ctx context.Context, from *reader.Reader, port uint16, options Options) (*Server, error) {
	if _, err := profile.Read(options.SchedulerConfig); err != nil {
		return nil, err
	}
	if err := from.Ping(ctx); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, fmt.Errorf("%w: choose another --port, or leave it out", err)
	}
	from.Prepare(options.Namespace, podsResource)
	from.Prepare("", nodesResource)
	return &Server{Options: options, reader: from, listener: listener, token: rand.Text(), key: rand.Text()}, nil
}

// Link has the token in its fragment, which a browser sends to no server by itself.
func (s *Server) Link() string { return "http://" + s.listener.Addr().String() + "/#token=" + s.token }

// Serve answers until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) routes() http.Handler {
	files, _ := fs.Sub(static, "static")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.HandleFunc("POST /session", s.trade)
	for name, v := range map[string]view{
		"summary": s.summary, "why": s.why, "nodes": s.nodes, "workloads": s.workloads, "pods": s.pods,
		"events": s.events, "definitions": s.definitions, "log": s.log,
	} {
		mux.HandleFunc("GET /api/"+name, func(w http.ResponseWriter, r *http.Request) {
			if !bears(r, s.key) {
				http.Error(w, "this browser is not signed in", http.StatusUnauthorized)
				return
			}
			s.serveLive(w, r, v)
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Any other name is a foreign site's that has been pointed here. The port may be that of a tunnel.
		if host, _, _ := strings.Cut(r.Host, ":"); host != "127.0.0.1" && host != "localhost" {
			http.Error(w, "ask for 127.0.0.1 or localhost", http.StatusMisdirectedRequest)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func bears(r *http.Request, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+secret)) == 1
}

func (s *Server) trade(w http.ResponseWriter, r *http.Request) {
	if !bears(r, s.token) || s.traded.Swap(true) {
		http.Error(w, "the link is wrong, or has been used", http.StatusUnauthorized)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = fmt.Fprint(w, s.key)
}
