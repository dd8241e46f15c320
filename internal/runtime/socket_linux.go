//go:build cgo

package runtime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
)

// Dial connects to a running runtime. It needs only c.Dir, and no root where the caller owns the socket.
func Dial(ctx context.Context, c Config) (*grpc.ClientConn, error) {
	conn, err := c.connect(ctx)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("the container runtime in %q belongs to another user: try sudo", c.Dir)
	case absent(err):
		return nil, fmt.Errorf("no container runtime is running in %q: start one with `sudo proa up`", c.Dir)
	case err != nil:
		return nil, err
	}
	_ = conn.Close()
	return newClient(c.connect)
}

// Connect returns a plain connection to the runtime's socket.
func Connect(ctx context.Context, c Config) (net.Conn, error) { return c.connect(ctx) }

// DialThrough returns a connection to a runtime that connect reaches.
func DialThrough(connect func(context.Context) (net.Conn, error)) (*grpc.ClientConn, error) {
	return newClient(connect)
}

// DialForeign returns a connection to any CRI runtime. It comes back by itself after the runtime restarts.
func DialForeign(socket string) (*grpc.ClientConn, error) {
	return newClient(func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", socket) })
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED)
}

func newClient(connect func(context.Context) (net.Conn, error)) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///proa-runtime",
		grpc.WithTransportCredentials(insecure.NewCredentials()), // the socket's mode is the protection
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return connect(ctx) }),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, MaxDelay: 10 * time.Second},
			MinConnectTimeout: startTimeout,
		}),
	)
}

// maxMessage leaves room for the labels and annotations of a full node.
const maxMessage = 64 << 20

// atSocket calls f with a short name for the socket. An address holds 108 bytes, and Dir may be longer.
func (c Config) atSocket(f func(address string) error) error {
	dir, err := os.OpenFile(c.Dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return f(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

func (c Config) connect(ctx context.Context) (conn net.Conn, err error) {
	err = c.atSocket(func(address string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	return conn, err
}

// listen replaces the last runtime's socket with one of the same owner.
func (c Config) listen(ctx context.Context) (l net.Listener, err error) {
	var old unix.Stat_t // root's, if there is none
	if unix.Lstat(c.Socket(), &old) == nil {
		if err := os.Remove(c.Socket()); err != nil {
			return nil, err
		}
	}
	// The file takes its mode from the socket, so there is no moment at which it is open to others.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (failed error) {
		err := raw.Control(func(fd uintptr) { failed = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(err, failed)
	}}
	if err := c.atSocket(func(address string) error {
		l, err = private.Listen(ctx, "unix", address)
		return err
	}); err != nil {
		return nil, fmt.Errorf("listen on %q: %w", c.Socket(), err)
	}
	l.(*net.UnixListener).SetUnlinkOnClose(false) // the short name is stale, and the file remembers the owner
	if err := os.Lchown(c.Socket(), int(old.Uid), int(old.Gid)); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}
