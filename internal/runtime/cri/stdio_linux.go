package cri

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// stdio holds our ends of a process's standard streams.
//
// The pipes are ours, not os/exec's, whose Wait would last as long as any process that inherited one.
type stdio struct {
	ours, childEnds []*os.File
	copies          errgroup.Group
}

// input returns an input that stays open and empty.
func (s *stdio) input() (io.Reader, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.ours, s.childEnds = append(s.ours, w), append(s.childEnds, r)
	return r, nil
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
	s.copies.Go(func() error { return consume(from) })
}

func (s *stdio) closeChildEnds() {
	for _, f := range s.childEnds {
		_ = f.Close()
	}
}

// drain waits for the output of a process that has ended. One that it left behind may hold a pipe open for ever, so
// the wait is bounded.
func (s *stdio) drain() error {
	for _, f := range s.ours {
		_ = f.SetReadDeadline(time.Now().Add(5 * time.Second))
	}
	err := s.copies.Wait()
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
