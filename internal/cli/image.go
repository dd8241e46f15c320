//go:build linux

package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/distribution/reference"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/runtime/loader"
)

func newImageCommand() *cobra.Command {
	return newGroup("image", "Load, list and remove the nodes' images", newImageLoadCommand(), newImageListCommand(), newImageRemoveCommand())
}

func newImageLoadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load [--name NAME] PATH|-",
		Short: "Make an image of an archive, a root directory or a static executable",
		Example: `  proa image load --name web:v1 ./web
  docker save app:v1 | proa image load -`,
		Args: cobra.ExactArgs(1),
	}
	name := cmd.Flags().String("name", "", "the image's name (default: the archive's tags, or the file's name)")
	wantsJSON := addOutputFlag(cmd)
	return withStores(cmd, func(stores []imageStore, args []string) (err error) {
		what := fmt.Sprintf("%q", args[0])
		load := func(conn *grpc.ClientConn) ([]*cri.Image, error) {
			return loader.LoadPath(cmd.Context(), conn, args[0], *name)
		}
		if args[0] == "-" {
			input, err := rereadable(os.Stdin, len(stores))
			if err != nil {
				return err
			}
			what, load = "standard input", func(conn *grpc.ClientConn) ([]*cri.Image, error) {
				return loader.LoadStream(cmd.Context(), conn, input(), *name)
			}
		}
		done := working(cmd, "Loading "+what)
		defer done()
		var first sync.Once
		var unprinted error
		err = onEach(stores, func(conn *grpc.ClientConn) error {
			images, err := load(conn)
			if err == nil {
				first.Do(func() { done(); unprinted = printImages(cmd.OutOrStdout(), images, wantsJSON()) })
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("cannot load %s: %w", what, err)
		}
		return unprinted
	})
}

// rereadable returns what reads the input from its start. For several readers it keeps it in a file without a name.
func rereadable(input *os.File, readers int) (func() io.Reader, error) {
	if term.IsTerminal(int(input.Fd())) {
		return nil, errors.New("standard input is a terminal: pipe an archive in, or give a path")
	}
	if readers == 1 {
		return func() io.Reader { return input }, nil
	}
	kept, err := os.CreateTemp("", "proa-image-")
	if err != nil {
		return nil, err
	}
	size, err := int64(0), os.Remove(kept.Name())
	if err == nil {
		size, err = io.Copy(kept, input)
	}
	return func() io.Reader { return io.NewSectionReader(kept, 0, size) }, err
}

func newImageListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List the images", Example: "  proa image ls -o json", Args: cobra.NoArgs}
	wantsJSON := addOutputFlag(cmd)
	return withStores(cmd, func(stores []imageStore, _ []string) error {
		list, err := cri.NewImageServiceClient(stores[0].conn).ListImages(cmd.Context(), &cri.ListImagesRequest{})
		if err != nil {
			return err
		}
		return printImages(cmd.OutOrStdout(), list.Images, wantsJSON())
	})
}

func newImageRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rm NAME|ID...", Short: "Remove images; running containers keep their files", Example: "  proa image rm web:v1", Args: cobra.MinimumNArgs(1)}
	return withStores(cmd, func(stores []imageStore, refs []string) (failed error) {
		for _, ref := range refs {
			err := onEach(stores, func(conn *grpc.ClientConn) error { return loader.Untag(cmd.Context(), conn, ref) })
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "removed", ref)
			}
			failed = errors.Join(failed, err)
		}
		return failed
	})
}

// imageRow is one name of an image. Scripts rely on its JSON.
type imageRow struct {
	Name   string `json:"name"`
	ID     string `json:"id"`
	Size   uint64 `json:"size"`
	Source string `json:"source"`
}

func imageRows(images []*cri.Image) []imageRow {
	rows := []imageRow{}
	for _, img := range images {
		names, source := img.RepoTags, "pulled"
		if len(names) == 0 {
			names = img.RepoDigests
		}
		if img.Pinned {
			source = "loaded"
		}
		for _, name := range names {
			if ref, err := reference.ParseNormalizedNamed(name); err == nil {
				name = reference.FamiliarString(ref)
			}
			rows = append(rows, imageRow{name, img.Id, img.Size, source})
		}
	}
	slices.SortFunc(rows, func(a, b imageRow) int { return strings.Compare(a.Name, b.Name) })
	return rows
}

func printImages(w io.Writer, images []*cri.Image, asJSON bool) error {
	rows := imageRows(images)
	if asJSON {
		return json.NewEncoder(w).Encode(rows)
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tID\tSIZE\tSOURCE") // Flush reports any error
	for _, row := range rows {
		_, _ = fmt.Fprintf(table, "%s\t%.12s\t%s\t%s\n", row.Name, strings.TrimPrefix(row.ID, "sha256:"), humanize.Bytes(row.Size), row.Source)
	}
	return table.Flush()
}
