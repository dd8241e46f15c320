package httpapi

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/registry"
)

const (
	bookmarkPeriod = time.Minute
	// A watch with no timeout ends after between one and two of these, so that clients do not all
	// return at once.
	watchLife = 30 * time.Minute
	// lastWords is how long a watch that is over may take to send its end.
	lastWords = 10 * time.Second
)

// stream carries a watch's events to the client.
type stream interface {
	// send writes one encoded event, and flush ends a batch of them.
	send(event []byte) error
	flush() error
}

func (c *call) watch() error {
	options, err := c.listOptions()
	if err != nil {
		return err
	}
	life := watchLife + rand.N(watchLife)
	if asked := options.TimeoutSeconds; asked != nil && *asked > 0 {
		life = time.Duration(min(*asked, 1<<30)) * time.Second
	}
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	// Bookmarks are off unless asked for, though the defaults that make a plain watch start with
	// the present objects turn them on.
	bookmarks := c.query.Has("allowWatchBookmarks") && options.AllowWatchBookmarks
	options.AllowWatchBookmarks = bookmarks && c.query.Has("sendInitialEvents")
	watcher, err := c.endpoint.Watch(ctx, c.registryRequest(), options)
	if err != nil {
		return err
	}
	defer watcher.Close()

	deadline := time.Now().Add(life + lastWords)
	if websocket.IsWebSocketUpgrade(c.r) {
		if socket, ok := c.upgrade(deadline, cancel); ok {
			defer socket.close()
			c.relay(ctx, watcher, socket, life, bookmarks)
		}
		return nil
	}
	c.relay(ctx, watcher, c.chunked(deadline), life, bookmarks)
	return nil
}

// relay sends events until the watch's life is over, or it fails, or the client leaves.
func (c *call) relay(ctx context.Context, watcher *registry.Watcher, out stream, life time.Duration, bookmarks bool) {
	end := time.NewTimer(life)
	defer end.Stop()
	next, progress := watcher.Next, watcher.Next
	var marks <-chan time.Time
	if bookmarks {
		ticker := time.NewTicker(bookmarkPeriod)
		defer ticker.Stop()
		marks, progress = ticker.C, watcher.Progress
	}
	var frame []byte
	for over, first := false, true; !over && out.flush() == nil; {
		read, retired := progress, false
		select {
		case <-ctx.Done():
			return
		case <-watcher.Lost():
			return
		case <-watcher.Ready():
			read = next
		case <-marks:
		case <-watcher.Retired():
			// The events that led up to it, such as the deletion of every object, are still due.
			read, retired = next, true
		case <-end.C:
			over = true
		}
		events, err := read(ctx)
		if err != nil {
			events, over = []registry.Event{{Type: watch.Error, Item: registry.Item{Object: statusOf(err)}}}, true
		}
		over = over || retired && len(events) == 0
		for _, event := range events {
			if frame, err = c.appendEvent(frame[:0], event, first); err != nil || out.send(frame) != nil {
				return
			}
			first = first && event.Type == watch.Bookmark
		}
		if cap(frame) > chunkBytes {
			frame = nil
		}
	}
}

func (c *call) appendEvent(frame []byte, event registry.Event, first bool) ([]byte, error) {
	item, err := c.shapeEvent(event, first)
	if err != nil {
		return nil, err
	}
	if c.accepted.format == codec.YAML {
		document, err := yaml.Marshal(map[string]any{"type": event.Type, "object": item.Object})
		return append(append(frame, "---\n"...), document...), err
	}
	object, err := encode(c.accepted.format, item)
	if err != nil {
		return nil, err
	}
	if c.accepted.format == codec.Protobuf {
		return (&metav1.WatchEvent{Type: string(event.Type), Object: runtime.RawExtension{Raw: object}}).Marshal()
	}
	frame = append(append(append(frame, `{"type":"`...), event.Type...), `","object":`...)
	return append(append(frame, object...), "}\n"...), nil
}

// shapeEvent gives only a watch's first table its columns.
func (c *call) shapeEvent(event registry.Event, first bool) (registry.Item, error) {
	if event.Type != watch.Bookmark || c.accepted.as != asTable {
		return c.shape(event.Item, first)
	}
	// A bookmark has no cells to show, but its row carries the mark that ends the initial events.
	mark := event.Object.(registry.Object)
	return registry.Item{Object: &metav1.Table{
		TypeMeta: metav1.TypeMeta{APIVersion: c.accepted.version, Kind: asTable},
		ListMeta: metav1.ListMeta{ResourceVersion: mark.GetResourceVersion()},
		Rows:     []metav1.TableRow{{Object: runtime.RawExtension{Object: c.metadataOf(mark)}}},
	}}, nil
}

// chunkedStream is a response without end: lines of JSON, or protobuf messages after their lengths.
type chunkedStream struct {
	w        http.ResponseWriter
	control  *http.ResponseController
	prefixed bool
}

func (c *call) chunked(deadline time.Time) stream {
	s := &chunkedStream{&c.w, http.NewResponseController(c.w.ResponseWriter), c.accepted.format == codec.Protobuf}
	contentType := string(c.accepted.format)
	if s.prefixed {
		contentType += ";stream=watch"
	}
	c.w.Header().Set("Content-Type", contentType)
	c.addWarnings()
	c.w.WriteHeader(http.StatusOK)
	_ = s.control.SetWriteDeadline(deadline)
	return s
}

func (s *chunkedStream) send(event []byte) error {
	if s.prefixed {
		if _, err := s.w.Write(binary.BigEndian.AppendUint32(nil, uint32(len(event)))); err != nil {
			return err
		}
	}
	_, err := s.w.Write(event)
	return err
}

func (s *chunkedStream) flush() error { return s.control.Flush() }
