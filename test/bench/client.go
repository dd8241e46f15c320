package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

// client speaks JSON over TLS and decodes nothing that it times, as it shares the servers' cores.
type client struct {
	http   *http.Client
	host   string
	config *rest.Config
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
	request, err := http.NewRequestWithContext(ctx, method, c.host+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 500))
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	_, err = io.Copy(answer, response.Body)
	return err
}

// timeList returns the median time of a list, after checking that it returns as many items as it should.
func (c *client) timeList(ctx context.Context, path string, items, repeats int) (time.Duration, error) {
	var answer bytes.Buffer
	var list struct{ Items []struct{} }
	if err := c.send(ctx, http.MethodGet, path, nil, &answer); err != nil {
		return 0, err
	}
	if err := json.Unmarshal(answer.Bytes(), &list); err != nil {
		return 0, fmt.Errorf("GET %s: %w", path, err)
	}
	if len(list.Items) != items {
		return 0, fmt.Errorf("GET %s returned %d items, not %d", path, len(list.Items), items)
	}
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
