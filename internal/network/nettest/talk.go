//go:build linux

package nettest

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"
)

// Patience is how long [Namespace.Ask] waits. An answer over a veth pair takes microseconds.
const Patience = 10 * time.Second

// Answer is what a server says of itself and of its client.
type Answer struct {
	Server string
	// Client is the source address that the server saw.
	Client string
}

// Serve answers on a TCP and a UDP port of the namespace until the test ends.
func (n *Namespace) Serve(t testing.TB, name string, port int) {
	t.Helper()
	var tcp net.Listener
	var udp net.PacketConn
	Must(t, n.Do(func() (err error) {
		if tcp, err = net.Listen("tcp4", fmt.Sprint(":", port)); err == nil {
			udp, err = net.ListenPacket("udp4", fmt.Sprint(":", port))
		}
		return err
	}))
	t.Cleanup(func() { tcp.Close(); udp.Close() })
	answer := func(client net.Addr) []byte {
		return fmt.Appendln(nil, name, netip.MustParseAddrPort(client.String()).Addr())
	}
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			_, _ = conn.Write(answer(conn.RemoteAddr()))
			conn.Close()
		}
	}()
	go func() {
		question := make([]byte, 1)
		for _, client, err := udp.ReadFrom(question); err == nil; _, client, err = udp.ReadFrom(question) {
			_, _ = udp.WriteTo(answer(client), client)
		}
	}()
}

// Dial connects from the namespace, over "tcp" or "udp", to a numeric address.
func (n *Namespace) Dial(network, address string, timeout time.Duration) (conn net.Conn, err error) {
	err = n.Do(func() error {
		conn, err = net.DialTimeout(network, address, timeout)
		return err
	})
	return conn, err
}

// Ask makes a new connection from the namespace to a server of [Namespace.Serve].
func (n *Namespace) Ask(network, address string) (Answer, error) {
	conn, err := n.Dial(network, address, Patience)
	if err != nil {
		return Answer{}, err
	}
	defer conn.Close()
	return AskOn(conn)
}

// AskOn reads an answer from conn. Over UDP it can be called again.
func AskOn(conn net.Conn) (a Answer, err error) {
	if err := conn.SetDeadline(time.Now().Add(Patience)); err != nil {
		return a, err
	}
	if _, udp := conn.(*net.UDPConn); udp {
		if _, err := conn.Write([]byte("?")); err != nil {
			return a, err
		}
	}
	line := make([]byte, 256)
	n, err := conn.Read(line)
	if err == nil {
		_, err = fmt.Sscan(string(line[:n]), &a.Server, &a.Client)
	}
	return a, err
}
