// Package relay carries a client's streams on to a kubelet or a container runtime, and speaks
// kubectl's WebSocket protocols in front of their SPDY.
package relay

import (
	"io"
	"net"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/proxy"
	translate "k8s.io/apiserver/pkg/util/proxy"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

// Streams says which streams of a command are wanted, in the words of the kubelet's routes.
type Streams struct{ Input, Output, Error, TTY bool }

// StreamsOf reads a query of the kubelet's routes. A terminal has no stream for errors.
func StreamsOf(query url.Values) Streams {
	on := func(name string) bool { return query.Get(name) == "1" }
	return Streams{on(corev1.ExecStdinParam), on(corev1.ExecStdoutParam), on(corev1.ExecStderrParam) && !on(corev1.ExecTTYParam), on(corev1.ExecTTYParam)}
}

// Query is the reverse of [StreamsOf].
func (s Streams) Query() url.Values {
	query := url.Values{}
	for name, on := range map[string]bool{corev1.ExecStdinParam: s.Input, corev1.ExecStdoutParam: s.Output, corev1.ExecStderrParam: s.Error, corev1.ExecTTYParam: s.TTY} {
		if on {
			query.Set(name, "1")
		}
	}
	return query
}

// Upgrade joins a request for exec, attach or port-forward to the server of its streams. r has the
// query of the kubelet's routes.
func Upgrade(w http.ResponseWriter, r *http.Request, to *url.URL, transport *http.Transport) {
	direct := proxy.NewUpgradeAwareHandler(to, transport, false, true, responder{})
	switch s := StreamsOf(r.URL.Query()); {
	case wsstream.IsWebSocketRequestWithStreamCloseProtocol(r):
		translate.NewStreamTranslatorHandler(to, transport, 0, translate.Options{Stdin: s.Input, Stdout: s.Output, Stderr: s.Error, Tty: s.TTY}).ServeHTTP(w, r)
	case wsstream.IsWebSocketRequestWithTunnelingProtocol(r):
		translate.NewTunnelingHandler(direct).ServeHTTP(w, r)
	default:
		direct.ServeHTTP(w, r)
	}
}

type responder struct{}

func (responder) Error(w http.ResponseWriter, _ *http.Request, err error) {
	code := http.StatusServiceUnavailable
	if apierrors.IsBadRequest(err) {
		code = http.StatusBadRequest
	}
	http.Error(w, err.Error(), code)
}

// Join copies both ways until the server has no more to say, and closes its connection. The end of
// the client's input is passed on, and the answer still comes.
func Join(client io.ReadWriter, server net.Conn) {
	go func() {
		if _, err := io.Copy(server, client); err != nil {
			_ = server.Close()
		} else if half, ok := server.(*net.TCPConn); ok {
			_ = half.CloseWrite()
		}
	}()
	_, _ = io.Copy(client, server)
	_ = server.Close()
}
