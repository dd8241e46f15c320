package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
)

// awaitBound returns once n pods have a node. It counts a watch's lines, and decodes none.
// Upstream ends a watch that falls behind, which then resumes where it was.
func (c *client) awaitBound(ctx context.Context, n int) error {
	var version int64
	for bound := 0; bound < n; {
		path := fmt.Sprintf("%s?watch=true&resourceVersion=%d&fieldSelector=spec.nodeName!%%3D", podsPath, version)
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.host+path, nil)
		if err != nil {
			return err
		}
		response, err := c.http.Do(request)
		if err != nil {
			return err
		}
		lines := bufio.NewScanner(response.Body)
		for bound < n && err == nil && lines.Scan() {
			_, rest, found := bytes.Cut(lines.Bytes(), []byte(`"resourceVersion":"`))
			if !found {
				err = fmt.Errorf("the watch ended with %d of %d pods bound: %.300s", bound, n, lines.Bytes())
			} else if bytes.HasPrefix(lines.Bytes(), []byte(`{"type":"ADDED"`)) {
				digits, _, _ := bytes.Cut(rest, []byte(`"`))
				seen, _ := strconv.ParseInt(string(digits), 10, 64)
				bound, version = bound+1, max(version, seen)
			}
		}
		if _ = response.Body.Close(); err != nil {
			return err
		}
	}
	return nil
}
