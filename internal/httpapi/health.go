package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"
	"time"

	"github.com/proa-run/proa/internal/version"
)

const checkTimeout = 2 * time.Second

// Check is one condition of the server's health.
type Check struct {
	Name string
	// Vital checks also decide /livez. The others decide only /readyz and /healthz.
	Vital bool
	Run   func(context.Context) error
}

func (s *Server) routeHealth() {
	ping := Check{Name: "ping", Vital: true, Run: func(context.Context) error { return nil }}
	all := append([]Check{ping}, s.Checks...)
	vital := slices.DeleteFunc(slices.Clone(all), func(c Check) bool { return !c.Vital })
	for name, checks := range map[string][]Check{"readyz": all, "healthz": all, "livez": vital} {
		s.paths.Handle("GET /"+name, s.report(name, checks))
		for _, check := range checks {
			s.paths.Handle("GET /"+name+"/"+check.Name, s.report(name, []Check{check}))
		}
	}
	s.paths.HandleFunc("GET /debug/pprof/", pprof.Index)
	s.paths.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	s.paths.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	serveVersion := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(version.Info())
	}
	s.paths.HandleFunc("GET /version", serveVersion)
	s.paths.HandleFunc("GET /version/{$}", serveVersion)
}

// report answers ok, or with a line for each check if one fails or the URL says "verbose".
func (s *Server) report(name string, checks []Check) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), checkTimeout)
		defer cancel()
		var lines strings.Builder
		healthy := true
		for _, check := range checks {
			if slices.Contains(r.URL.Query()["exclude"], check.Name) {
				fmt.Fprintf(&lines, "[+]%s excluded: ok\n", check.Name)
			} else if err := check.Run(ctx); err != nil {
				healthy = false
				fmt.Fprintf(&lines, "[-]%s failed: %v\n", check.Name, err)
			} else {
				fmt.Fprintf(&lines, "[+]%s ok\n", check.Name)
			}
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case !healthy:
			http.Error(w, lines.String()+name+" check failed", http.StatusInternalServerError)
		case r.URL.Query().Has("verbose"):
			_, _ = io.WriteString(w, lines.String()+name+" check passed\n")
		default:
			_, _ = io.WriteString(w, "ok")
		}
	}
}
