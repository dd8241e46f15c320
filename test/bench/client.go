package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// client speaks JSON, or protobuf, over TLS and decodes nothing that it times, as it shares the servers' cores.
type client struct {
	http     *http.Client
	host     string
	config   *rest.Config
	protobuf bool
}

func newClient(config *rest.Config) (*client, error) {
	config.DisableCompression = true
	h, err := rest.HTTPClientFor(config)
	return &client{http: h, host: config.Host, config: config}, err
}

// do sends a request, reads the whole answer, and fails unless that is a success.
func (c *client) do(ctx context.Context, method, path string, body []byte) error {
	return c.send(ctx, method, path, body, io.Discard)
}

func (c *client) send(ctx context.Context, method, path string, body []byte, answer io.Writer) error {
	stream, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer stream.Close()
	_, err = io.Copy(answer, stream)
	return err
}

func (c *client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.host+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	format := runtime.ContentTypeJSON
	if c.protobuf {
		format = runtime.ContentTypeProtobuf
	}
	request.Header.Set("Accept", format)
	if request.Header.Set("Content-Type", format); method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 500))
		return nil, fmt.Errorf("%s %s: %s: %q", method, path, response.Status, text)
	}
	return response.Body, nil
}

// field returns a value of an object or a list, by a path in gjson's syntax.
func (c *client) field(ctx context.Context, path, field string) (gjson.Result, error) {
	var answer strings.Builder
	plain := *c
	plain.protobuf = false
	err := plain.send(ctx, http.MethodGet, path, nil, &answer)
	return gjson.Get(answer.String(), field), err
}

// bodies returns n objects in the client's format, made beforehand from JSON with a %d.
func (c *client) bodies(format string, n int) ([][]byte, error) {
	all := make([][]byte, n)
	for i := range all {
		if all[i] = fmt.Appendf(nil, format, i); c.protobuf {
			obj, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), all[i])
			if err == nil {
				all[i], err = runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), obj)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// named marks the figures of protobuf.
func (c *client) named(format string, args ...any) string {
	if c.protobuf {
		format += ", protobuf"
	}
	return fmt.Sprintf(format, args...)
}

// timeList returns the median time of a list, after checking that it returns as many items as it should.
func (c *client) timeList(ctx context.Context, path string, items, repeats int) (time.Duration, error) {
	if count, err := c.field(ctx, path, "items.#"); err != nil || count.Int() != int64(items) {
		return 0, cmp.Or(err, fmt.Errorf("GET %s returned %d items, not %d", path, count.Int(), items))
	}
	return c.timeGet(ctx, path, repeats)
}

// timeBareList is the ceiling of a list: its bytes, ready-made, from Go's HTTP/2 server in this process.
func (c *client) timeBareList(ctx context.Context, path string, repeats int) (time.Duration, error) {
	var list bytes.Buffer
	if err := c.send(ctx, http.MethodGet, path, nil, &list); err != nil {
		return 0, err
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(list.Bytes()) }))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	bare, err := newClient(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}})
	if err != nil {
		return 0, err
	}
	defer server.CloseClientConnections()
	return bare.timeGet(ctx, path, repeats)
}

func (c *client) timeGet(ctx context.Context, path string, repeats int) (time.Duration, error) {
	times := make([]time.Duration, repeats)
	for i := range times {
		began := time.Now()
		if err := c.do(ctx, http.MethodGet, path, nil); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	return median(times), nil
}

// inParallel makes n requests, 64 at a time, and returns how many ended each second.
func inParallel(ctx context.Context, n int, request func(ctx context.Context, i int) error) (float64, error) {
	return withClients(ctx, 64, n, request)
}

func withClients(ctx context.Context, clients, n int, request func(ctx context.Context, i int) error) (float64, error) {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	began := time.Now()
	for range clients {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := request(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return float64(n) / time.Since(began).Seconds(), err
}
