package cri

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
)

// stdio holds our ends of a process's standard streams.
//
// The pipes are ours, not os/exec's, whose Wait would last as long as any process that inherited one.
type stdio struct {
	ours, childEnds []*os.File
	copies          errgroup.Group
	// in is the process's input, if it has one.
	in       *os.File
	terminal bool
	ended    atomic.Bool
}

// input gives p a pipe for its input.
func (s *stdio) input(p *libcontainer.Process) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	p.Stdin, s.in, s.childEnds = r, w, append(s.childEnds, r)
	return nil
}

// closeInput tells the process that no more input comes.
func (s *stdio) closeInput() {
	if s.terminal {
		_, _ = s.in.Write([]byte{'D' - '@'})
	} else if s.in != nil {
		_ = s.in.Close()
	}
}

// follow resizes the terminal until sizes closes or ctx ends.
func (s *stdio) follow(ctx context.Context, sizes <-chan remotecommand.TerminalSize) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-sizes:
			raw, err := s.in.SyscallConn()
			if !open || err != nil {
				return
			}
			_ = raw.Control(func(fd uintptr) {
				_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Height, Col: size.Width})
			})
		}
	}
}

// outputs connects the two outputs of p to functions that read them to their end.
func (s *stdio) outputs(p *libcontainer.Process, stdout, stderr func(io.Reader) error) (err error) {
	if p.Stdout, err = s.output(stdout); err != nil {
		return err
	}
	p.Stderr, err = s.output(stderr)
	return err
}

func (s *stdio) output(consume func(io.Reader) error) (io.Writer, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.childEnds = append(s.childEnds, w)
	s.copy(r, consume)
	return w, nil
}

func (s *stdio) copy(from *os.File, consume func(io.Reader) error) {
	s.ours = append(s.ours, from)
	s.copies.Go(func() error { return consume(&remains{file: from, ended: &s.ended}) })
}

// After a process has ended, one that it left behind can hold a pipe open for ever. So only this
// much more is waited for, and read. A pipe holds less.
const lastWait, lastBytes = 2 * time.Second, 2 << 20

// remains reads an output to its end, however slow its consumer is.
type remains struct {
	file   *os.File
	ended  *atomic.Bool
	waited time.Duration
	read   int
}

func (r *remains) Read(p []byte) (int, error) {
	began, late := time.Now(), r.ended.Load()
	if late {
		_ = r.file.SetReadDeadline(began.Add(lastWait - r.waited))
	}
	n, err := r.file.Read(p)
	if late {
		r.waited, r.read = r.waited+time.Since(began), r.read+n
	}
	if r.read > lastBytes || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, unix.EIO) { // EIO is a terminal's end
		err = io.EOF
	}
	return n, err
}

func (s *stdio) closeChildEnds() {
	for _, f := range s.childEnds {
		_ = f.Close()
	}
}

// drain waits for the output of a process that has ended.
func (s *stdio) drain() error {
	for _, f := range s.ours {
		_ = f.SetReadDeadline(time.Now().Add(lastWait))
	}
	s.ended.Store(true)
	err := s.copies.Wait()
	if !s.terminal {
		s.closeInput()
	}
	for _, f := range s.ours {
		err = errors.Join(err, f.Close())
	}
	return err
}

// startWithTerminal starts p up to the point where box.Exec releases it, and returns our side of its terminal.
func startWithTerminal(box *libcontainer.Container, p *libcontainer.Process) (*os.File, error) {
	ours, theirs, err := utils.NewSockPair("console")
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	p.ConsoleSocket = theirs
	if err := errors.Join(box.Start(p), theirs.Close()); err != nil {
		return nil, err
	}
	fd, err := receiveDescriptor(int(ours.Fd()))
	if err != nil {
		return nil, fmt.Errorf("receive the container's terminal: %w", err)
	}
	// Only a non-blocking file has deadlines.
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "terminal"), nil
}

// receiveDescriptor takes a descriptor that has been sent already.
func receiveDescriptor(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, unix.PathMax), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return 0, errors.Join(errors.New("the message holds no descriptor"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}
