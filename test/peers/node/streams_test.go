//go:build linux

package node

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"k8s.io/client-go/transport/websocket"

	"github.com/proa-run/proa/test/rig"
)

func TestStreams(t *testing.T) { newCluster(t).up().streams() }

// streams tries what needs more than a scenario can say, over both protocols.
func (c *cluster) streams() {
	p := c.run("streams", `containers: [{args: [serve 8080, wait]}]`).ready()
	for protocol, websockets := range map[string]string{"WebSocket": "true", "SPDY": "false"} {
		c.Run(protocol, func(t *testing.T) {
			own := *c
			own.T = t
			kubectl := func(args ...string) *exec.Cmd {
				cmd := own.kubectlCommand(args...)
				cmd.Env = append(cmd.Env, "KUBECTL_REMOTE_COMMAND_WEBSOCKETS="+websockets, "KUBECTL_PORT_FORWARD_WEBSOCKETS="+websockets)
				return cmd
			}
			echo, input := kubectl("exec", "-i", p.name, "--", "actor", "echo"), bytes.Repeat([]byte("\x00\xff\r\n"), 1<<20)
			echo.Stdin = bytes.NewReader(input)
			if output, err := echo.Output(); err != nil || !bytes.Equal(output, input) {
				t.Errorf("%d of %d bytes came back: %v", len(output), len(input), err)
			}

			screen := own.onTerminal(kubectl("exec", "-it", p.name, "--", "actor", "size 24 80", "size 50 132", "line", "exit 3"))
			own.await("24 80", screen.text)
			own.check(pty.Setsize(screen.File, &pty.Winsize{Rows: 50, Cols: 132}))
			own.await("…50 132", screen.text)
			must(screen.WriteString("typed\r"))
			own.await("…heard typed…exit code 3", screen.text)

			screen = own.onTerminal(kubectl("run", "-it", "--rm", "--restart=Never", "--image", rig.ActorImage, "shell", "--", "size 24 80", "line"))
			own.await("…press…", screen.text)
			must(screen.WriteString("hello\r"))
			own.await(`…heard hello…pod "shell" deleted…`, screen.text)

			screen = own.onTerminal(kubectl("port-forward", "--address=127.0.0.1", p.name, ":8080"))
			own.await("Forwarding from … -> 8080", screen.text)
			for range 3 {
				own.want(p.name, must(rig.Get("http://"+strings.Fields(screen.text())[2]+"/etc/hostname")))
			}
		})
	}

	// client-go takes a stream that ends without a Status for a success, so this reads the frames.
	url := c.api.CoreV1().RESTClient().Get().Namespace(c.namespace).Resource("pods").Name(p.name).SubResource("exec").Param("command", "actor").Param("stdout", "true").URL()
	transport, holder, err := websocket.RoundTripperFor(c.config)
	c.check(err)
	conn := must(websocket.Negotiate(transport, holder, must(http.NewRequest(http.MethodGet, url.String(), nil)), "v4.channel.k8s.io"))
	defer conn.Close()
	var ending []byte
	for _, frame, err := conn.ReadMessage(); err == nil; _, frame, err = conn.ReadMessage() {
		if len(frame) > 0 && frame[0] == 3 {
			ending = append(ending, frame[1:]...)
		}
	}
	c.want(`{…"status":"Success"…}`, string(ending))
}

// terminal is the user's side of a command's terminal.
type terminal struct {
	*os.File
	shown *os.File
}

func (t terminal) text() string { return string(tail(t.shown.Name())) }

func (c *cluster) onTerminal(cmd *exec.Cmd) terminal {
	t := terminal{must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})), must(os.CreateTemp(c.home, "screen"))}
	go func() { _, _ = io.Copy(t.shown, t.File) }() // it ends with the command
	c.Cleanup(func() { _ = errors.Join(cmd.Process.Kill(), cmd.Wait(), t.Close(), t.shown.Close()) })
	return t
}
