//go:build linux

// Command demo takes an application of two tiers from its source to a rolling update on three nodes, shows each
// command that it types, and leaves nothing behind. Run it with `make demo`.
package main

import (
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/rig"
)

// limit ends a demo that is stuck. A sound one takes seconds.
const limit = 5 * time.Minute

//go:embed *.yaml
var manifests embed.FS

func main() {
	program := flag.String("proa", "bin/proa", "the program to show")
	flag.Parse()
	if err := run(*program); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

func run(program string) error {
	program, err := filepath.Abs(program)
	if err != nil {
		return err
	}
	show := simulatedNode
	if os.Geteuid() == 0 {
		if err := errors.Join(isolate.Enter(), rig.AdoptOrphans()); err != nil {
			return err
		}
		show = realNode
	}
	scratch, err := os.MkdirTemp("", "proa-demo-")
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	sh := &shell{ctx: ctx, program: program, dir: scratch}
	sh.try(func() error { return os.CopyFS(scratch, manifests) })
	show(sh)
	// After a failure the story has not reached its own reset.
	if _, err := os.Stat(sh.dataDir()); err == nil {
		if out, err := sh.command(context.Background(), "reset").CombinedOutput(); err != nil {
			return errors.Join(sh.err, fmt.Errorf("%s is left behind: %s", scratch, out))
		}
	}
	return errors.Join(sh.err, os.RemoveAll(scratch))
}
