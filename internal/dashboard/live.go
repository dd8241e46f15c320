package dashboard

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

const (
	// A view is worked out again at least every lookAgain, for logs and for what depends on the time.
	lookAgain = 2 * time.Second
	leastRest = 200 * time.Millisecond
	// longestWait ends a request that has seen no change. The page then asks again.
	longestWait = 25 * time.Second
)

// view is one part of the page, as it is now.
type view func(context.Context, url.Values) (any, error)

// serveLive answers once the view differs from the one that the browser has.
func (s *Server) serveLive(w http.ResponseWriter, r *http.Request, v view) {
	ctx := r.Context()
	for enough := time.Now().Add(longestWait); time.Now().Before(enough); {
		began, changed := time.Now(), s.reader.Changed()
		data, err := v(ctx, r.URL.Query())
		answer := map[string]any{"data": data}
		if err != nil {
			answer = map[string]any{"error": err.Error()}
		}
		body, _ := json.Marshal(answer)
		if tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(body)); tag != r.Header.Get("If-None-Match") {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("ETag", tag)
			_, _ = w.Write(body)
			return
		}
		// However busy the cluster is, a view takes at most a quarter of a core.
		rest := time.After(min(max(leastRest, 3*time.Since(began)), longestWait/2))
		select {
		case <-changed:
		case <-time.After(lookAgain):
		case <-ctx.Done():
		}
		select {
		case <-rest:
		case <-ctx.Done():
			return
		}
	}
	w.WriteHeader(http.StatusNotModified)
}
