package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

var configMapFormat = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c-%d","labels":{"watched":""}},"data":{"k":"` + strings.Repeat("x", 1000) + `"}}`

// watchersLoad times how long it takes until every watcher has every new object.
var watchersLoad = load{name: "watchers", run: func(ctx context.Context, c *cluster, o options) ([]figure, error) {
	objects, watchers := o.scaled(1000), o.scaled(200)
	ctx, stop := context.WithTimeout(ctx, 5*time.Minute)
	defer stop()
	bodies, err := c.bodies(configMapFormat, objects)
	from, unlisted := c.field(ctx, configMapsPath, "metadata.resourceVersion")
	if err := cmp.Or(err, unlisted); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	for range watchers {
		stream, err := c.open(ctx, http.MethodGet, configMapsPath+"?watch=1&labelSelector=watched&resourceVersion="+from.Str, nil)
		if err != nil {
			return nil, err
		}
		group.Go(func() error { return c.follow(ctx, stream, objects) })
	}
	began, before := time.Now(), c.cpu()
	_, err = inParallel(ctx, objects, func(ctx context.Context, i int) error { return c.do(ctx, http.MethodPost, configMapsPath, bodies[i]) })
	err = cmp.Or(group.Wait(), err)
	name := c.named("%d ConfigMaps of 1 kB to %d watchers", objects, watchers)
	return []figure{milliseconds(name, time.Since(began), 5), milliseconds(name+": CPU time", c.cpu()-before, 0)}, err
}}

// follow returns after n events. Upstream ends a watch that falls behind, which then resumes where it was.
func (c *client) follow(ctx context.Context, stream io.ReadCloser, n int) error {
	var last []byte
	for {
		events := bufio.NewReaderSize(stream, 64<<10)
		for ; n > 0; n-- {
			event, err := c.nextEvent(events)
			if err != nil {
				break
			}
			last = append(last[:0], event...)
		}
		_ = stream.Close()
		version, err := c.versionIn(last)
		if n == 0 || err != nil {
			return err
		}
		if stream, err = c.open(ctx, http.MethodGet, configMapsPath+"?watch=1&labelSelector=watched&resourceVersion="+version, nil); err != nil {
			return err
		}
	}
}

// nextEvent returns bytes that last until the next call.
func (c *client) nextEvent(events *bufio.Reader) ([]byte, error) {
	if !c.protobuf {
		return events.ReadSlice('\n')
	}
	length, err := events.Peek(4)
	if err != nil {
		return nil, err
	}
	frame, err := events.Peek(4 + int(binary.BigEndian.Uint32(length)))
	_, _ = events.Discard(len(frame))
	return frame[4:], err
}

// versionIn fails for an event that holds no object, such as an error.
func (c *client) versionIn(text []byte) (string, error) {
	var event metav1.WatchEvent
	err := json.Unmarshal(text, &event)
	if c.protobuf {
		err = event.Unmarshal(text)
	}
	var object corev1.ConfigMap
	if _, _, undecoded := scheme.Codecs.UniversalDeserializer().Decode(event.Object.Raw, nil, &object); cmp.Or(err, undecoded) != nil || object.ResourceVersion == "" {
		return "", fmt.Errorf("a watch has ended with %.200q", text)
	}
	return object.ResourceVersion, nil
}

// inProtobuf returns the same load in the format that client-go uses.
func inProtobuf(l load) load {
	run := l.run
	l.name, l.run = l.name+"-protobuf", func(ctx context.Context, c *cluster, o options) ([]figure, error) {
		c.protobuf = true
		return run(ctx, c, o)
	}
	return l
}
