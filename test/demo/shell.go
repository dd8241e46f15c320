//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// shell tells the story and runs its commands. After the first failure it does nothing more, so
// that the story reads without a check on every line.
type shell struct {
	ctx context.Context
	// dir is the working directory, and holds the cluster's.
	program, dir string
	steps        int
	err          error
}

func (sh *shell) dataDir() string { return filepath.Join(sh.dir, "cluster") }

func (sh *shell) try(work func() error) {
	if sh.err == nil {
		sh.err = work()
	}
}

func (sh *shell) say(format string, args ...any) {
	if sh.err == nil {
		fmt.Printf(format+"\n", args...)
	}
}

func (sh *shell) step(title string) {
	sh.steps++
	sh.say("\n== %d. %s\n", sh.steps, title)
}

// proa shows a command and runs it.
func (sh *shell) proa(line string) {
	sh.say("$ proa %s", line)
	sh.try(func() error {
		cmd := sh.command(sh.ctx, line)
		cmd.Stdout = os.Stdout
		return sh.finish(line, cmd)
	})
}

// ask runs a command unseen, and returns its output.
func (sh *shell) ask(line string) string {
	var out strings.Builder
	sh.try(func() error {
		cmd := sh.command(sh.ctx, line)
		cmd.Stdout = &out
		return sh.finish(line, cmd)
	})
	return out.String()
}

func (sh *shell) finish(line string, cmd *exec.Cmd) error {
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("proa %s: %w", line, err)
	}
	return nil
}

// command aims a line at the demo's own cluster, whatever other clusters the user has.
func (sh *shell) command(ctx context.Context, line string) *exec.Cmd {
	args := strings.Fields(line)
	if args[0] == "kubectl" {
		args = append(args, "--kubeconfig", filepath.Join(sh.dataDir(), "kubeconfig"))
	} else {
		args = append(args, "--data-dir", sh.dataDir())
	}
	cmd := exec.CommandContext(ctx, sh.program, args...)
	cmd.Dir = sh.dir
	cmd.Env = []string{"HOME=" + sh.dir, "PATH=" + os.Getenv("PATH")}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd
}
