package tunnel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// The most that [Answer] takes, and that a caller does.
const (
	maxQuestion = 1 << 20
	maxAnswer   = 16 << 20
)

// Remote is the routes of another process: an agent, a server, or a node behind a server.
type Remote struct {
	Transport http.RoundTripper
	// Base is the URL that their paths follow.
	Base string
}

// Under returns the routes below a path.
func (r Remote) Under(path string) Remote { return Remote{r.Transport, r.Base + path} }

// Dial connects from the other machine to a TCP address.
func (r Remote) Dial(ctx context.Context, address string) (net.Conn, error) {
	return Open(ctx, r.Transport, r.Base+dialPath+"?address="+url.QueryEscape(address))
}

// ServeHTTP passes a request on.
func (r Remote) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	base, _ := url.Parse(r.Base)
	(&httputil.ReverseProxy{
		Transport: r.Transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(base) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "the node's agent is not connected: "+err.Error(), http.StatusServiceUnavailable)
		},
	}).ServeHTTP(w, request)
}

// Stream returns the body of an answer. Any but 200 is a [*Refused].
func (r Remote) Stream(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.Base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := r.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	return response.Body, nil
}

// Call is Stream for a short answer.
func (r Remote) Call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	answer, err := r.Stream(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	return io.ReadAll(http.MaxBytesReader(nil, answer, maxAnswer))
}

// Ask calls a route that [Answer] serves.
func Ask[Out any](ctx context.Context, r Remote, method, path string, in any) (out Out, err error) {
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in)
	}
	if body, err = r.Call(ctx, method, path, body); err == nil {
		err = json.Unmarshal(body, &out)
	}
	return out, err
}

// AskAll asks several at once. An answer is nil where there was an error.
func AskAll[Out any](ctx context.Context, all []Remote, method, path string, in any) []*Out {
	answers := make([]*Out, len(all))
	var asking sync.WaitGroup
	for i, r := range all {
		asking.Go(func() {
			if out, err := Ask[Out](ctx, r, method, path, in); err == nil {
				answers[i] = &out
			}
		})
	}
	asking.Wait()
	return answers
}

// Answer returns a route that takes and gives JSON. An error is answered with 400, unless it is a [*Refused].
func Answer[In, Out any](work func(*http.Request, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxQuestion)).Decode(&in)
		if err == nil || errors.Is(err, io.EOF) {
			out, err = work(r, in)
		}
		if refused, ok := errors.AsType[*Refused](err); ok {
			http.Error(w, err.Error(), refused.Code)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(out) // fails only if the client has gone
		}
	}
}

// None is the question or the answer of a route that has none.
type None struct{}

// Refused is an answer that says no.
type Refused struct {
	Code  int
	Cause string
}

func (r *Refused) Error() string { return r.Cause }

// Later marks an error, if there is one, as one that may pass.
func Later(err error) error {
	if err == nil {
		return nil
	}
	return &Refused{http.StatusServiceUnavailable, err.Error()}
}

// Passing reports whether asking again may help: there was no answer, or one that says so.
func Passing(err error) bool {
	refused, answered := errors.AsType[*Refused](err)
	return err != nil && (!answered || refused.Code >= http.StatusTooManyRequests)
}

// refusal reads the cause that an answer gives, as a Status or as text.
func refusal(response *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
	return &Refused{response.StatusCode, cmp.Or(gjson.GetBytes(text, "message").Str, strings.TrimSpace(string(text)), response.Status)}
}
