// Package daemon runs a server program for a test or a benchmark: it logs to a file, says why if it
// ends early, and does not outlive its parent.
package daemon

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Daemon is a running program.
type Daemon struct {
	// Log is the file that takes its output.
	Log   string
	cmd   *exec.Cmd
	ended chan struct{}
}

// Start runs a program, with its output in dir/NAME.log.
func Start(dir, program string, args ...string) (*Daemon, error) {
	return Run(dir, exec.Command(program, args...))
}

// Run is [Start] for a prepared command.
func Run(dir string, cmd *exec.Cmd) (*Daemon, error) {
	log, err := os.Create(filepath.Join(dir, filepath.Base(cmd.Path)+".log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	d := &Daemon{Log: log.Name(), cmd: cmd, ended: make(chan struct{})}
	d.cmd.Stdout, d.cmd.Stderr = log, log
	endWithParent(d.cmd)
	if err := d.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = d.cmd.Wait()
		close(d.ended)
	}()
	return d, nil
}

// PID returns the program's process ID.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Kill ends the program at once, and waits until it is gone.
func (d *Daemon) Kill() {
	_ = d.cmd.Process.Kill()
	<-d.ended
}

// Stop asks the program to end, and waits until it has.
func (d *Daemon) Stop() {
	_ = d.cmd.Process.Signal(os.Interrupt)
	<-d.ended
}

// Signal sends the program a signal.
func (d *Daemon) Signal(signal os.Signal) { _ = d.cmd.Process.Signal(signal) }

// Ended reports whether the program is gone.
func (d *Daemon) Ended() bool {
	select {
	case <-d.ended:
		return true
	default:
		return false
	}
}

// Await calls ready every few milliseconds until it returns nil. It gives up when the program
// ends, when ctx does, or after five minutes.
func (d *Daemon) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-d.ended:
			return fmt.Errorf("%s ended (%s); its log ends:\n%s", d.cmd.Path, d.cmd.ProcessState, d.tail())
		case <-ctx.Done():
			return fmt.Errorf("%s did not get ready: %w; its log ends:\n%s", d.cmd.Path, err, d.tail())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Said reports whether the program's latest output holds a text.
func (d *Daemon) Said(text string) bool { return bytes.Contains(d.tail(), []byte(text)) }

func (d *Daemon) tail() []byte {
	text, _ := os.ReadFile(d.Log)
	return text[max(0, len(text)-2000):]
}

// FreeAddresses returns n different loopback addresses, as HOST:PORT, that were free a moment ago.
func FreeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}
