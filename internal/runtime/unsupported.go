//go:build !linux || !cgo

package runtime

import (
	"context"
	"errors"
	"net"
	"os"

	"google.golang.org/grpc"
)

var errUnsupported = errors.New("running containers needs a proa built for Linux with cgo")

// Check says why this program cannot run containers.
func Check() error { return errUnsupported }

// CheckKernel fails as Check does.
func CheckKernel() error { return errUnsupported }

// Serve fails as Check does.
func Serve(context.Context, Config, Network) error { return errUnsupported }

// Ensure fails as Check does.
func Ensure(context.Context, Config, []string) (*grpc.ClientConn, error) { return nil, errUnsupported }

// Dial fails as Check does.
func Dial(context.Context, Config) (*grpc.ClientConn, error) { return nil, errUnsupported }

// DialForeign fails as Check does.
func DialForeign(string) (*grpc.ClientConn, error) { return nil, errUnsupported }

// Running is false, since this program starts no runtime.
func Running(Config) bool { return false }

// Shutdown fails if a runtime that another build started is there to be stopped.
func Shutdown(_ context.Context, c Config) error {
	if _, err := os.Stat(c.Dir); err != nil {
		return nil
	}
	return errUnsupported
}

// Connect fails as Check does.
func Connect(context.Context, Config) (net.Conn, error) { return nil, Check() }

// DialThrough fails as Check does.
func DialThrough(func(context.Context) (net.Conn, error)) (*grpc.ClientConn, error) {
	return nil, Check()
}
