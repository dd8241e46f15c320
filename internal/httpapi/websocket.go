package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"github.com/proa-run/proa/internal/codec"
)

// socketStream sends each event as one WebSocket message.
type socketStream struct {
	conn        *websocket.Conn
	messageType int
	read        chan struct{}
}

// upgrade turns the request into a WebSocket, and calls left when the client closes it. If it
// cannot, it has answered the request.
func (c *call) upgrade(left func()) (*socketStream, bool) {
	upgrader := websocket.Upgrader{
		// Clients send any Origin, and no cookie is a credential here.
		CheckOrigin:  func(*http.Request) bool { return true },
		Subprotocols: websocket.Subprotocols(c.r),
	}
	conn, err := upgrader.Upgrade(&c.w, c.r, nil)
	if err != nil {
		return nil, false
	}
	s := &socketStream{conn, websocket.TextMessage, make(chan struct{})}
	if c.accepted.format == codec.Protobuf {
		s.messageType = websocket.BinaryMessage
	}
	// The server no longer knows this connection, so it would not close it when it stops.
	stop := context.AfterFunc(c.r.Context(), func() { _ = conn.Close() })
	go func() {
		defer close(s.read)
		defer left()
		defer stop()
		// Reading answers pings, and notices the close.
		for err := error(nil); err == nil; {
			_, _, err = conn.NextReader()
		}
	}()
	return s, true
}

func (s *socketStream) send(add func([]byte) ([]byte, error)) error {
	event, err := add(nil)
	if err != nil {
		return err
	}
	return s.conn.WriteMessage(s.messageType, event)
}

func (s *socketStream) setDeadline(at time.Time) { _ = s.conn.SetWriteDeadline(at) }

func (*socketStream) flush() error { return nil }

func (s *socketStream) close() {
	_ = s.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Now().Add(time.Second))
	_ = s.conn.Close()
	<-s.read
}
