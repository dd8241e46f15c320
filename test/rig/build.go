// Package rig is what the demo and the end-to-end tests share: building programs for images, asking
// the demo's application who it is, and listing what a cluster has put on the host.
package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Module is the import path of the repository's root.
const Module = "github.com/proa-run/proa"

// Build builds a Go program as a plain `go build` does.
func Build(pkg, output string, flags ...string) error { return build(pkg, output, flags, nil) }

// BuildStatic builds a Go program that needs no other file, which makes it an image as it stands.
func BuildStatic(pkg, output string, flags ...string) error {
	return build(pkg, output, flags, []string{"CGO_ENABLED=0"})
}

// BuildWeb builds a version of the demo's web server.
func BuildWeb(version, output string) error {
	return BuildStatic(Module+"/test/demo/web", output, "-ldflags=-s -X main.version="+version)
}

func build(pkg, output string, flags, env []string) error {
	cmd := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", "-o", output}, flags, []string{pkg})...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// NoteSources lists folders so that `go test`, which notes what a test opens, does not answer from
// its cache after the programs have changed.
func NoteSources(folders ...string) (err error) {
	for _, folder := range folders {
		err = errors.Join(err, filepath.WalkDir(folder, func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	return err
}
