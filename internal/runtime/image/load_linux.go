package image

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
)

// LoadOptions says what is known about a stream besides its bytes.
type LoadOptions struct {
	// Name is the name for the image, in place of any in the stream.
	Name string
	// FileName is the last element of the path that the stream came from, if any. It names an executable inside its
	// image, and a root directory's or an executable's image if Name is empty. It is never opened.
	FileName string
	// Directory says that the stream is a tar of a directory: an OCI layout, or else an image's root.
	Directory bool
}

// Load imports the images in a `docker save` archive, an OCI archive, a directory's tar or a static executable, each
// compressed or not. After an error the store is as it was.
func (s *Store) Load(ctx context.Context, r io.Reader, opts LoadOptions) ([]Image, error) {
	if opts.Name != "" {
		if _, err := parseTag(opts.Name); err != nil {
			return nil, err // before the user has waited for the upload
		}
	}
	f, size, err := s.spool(r)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	sources, err := readSources(io.NewSectionReader(f, 0, size), opts)
	if err != nil {
		return nil, err
	}
	if err := nameSources(sources, opts.Name); err != nil {
		return nil, err
	}
	return s.add(ctx, sources, true)
}

// spool copies a stream into a file with no name, because an archive's manifest comes after its layers.
func (s *Store) spool(r io.Reader) (*os.File, int64, error) {
	plain, err := decompress(r)
	if err != nil {
		return nil, 0, err
	}
	defer plain.Close()
	f, err := os.CreateTemp(s.path("tmp"), "load")
	if err != nil {
		return nil, 0, err
	}
	var size int64
	if err = os.Remove(f.Name()); err == nil {
		size, err = io.Copy(f, &capped{plain, maxBytes})
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, size, nil
}

func readSources(file *io.SectionReader, opts LoadOptions) ([]source, error) {
	magic := make([]byte, 4)
	n, _ := file.ReadAt(magic, 0)
	switch magic = magic[:n]; {
	case n == 0:
		return nil, errors.New("it is empty")
	case opts.Directory:
	case string(magic) == elf.ELFMAG:
		return fromExecutable(file, opts.FileName)
	case bytes.HasPrefix(magic, []byte("#!")):
		return nil, errors.New("it is a script: load a root directory that also holds its interpreter")
	case string(magic) == "\xcf\xfa\xed\xfe" || bytes.HasPrefix(magic, []byte("MZ")):
		return nil, errors.New("it is a program for macOS or Windows: build it for Linux (in Go, with GOOS=linux)")
	}
	a, err := indexArchive(file)
	switch {
	case err != nil:
		return nil, err
	case opts.Directory && !a.has("oci-layout"):
		return fromFiles(func() io.Reader { return reread(file) }, nil, opts.FileName)
	case a.has("manifest.json"):
		return a.dockerSources()
	case a.has("index.json"):
		return a.ociSources()
	}
	return nil, errors.New("the archive has neither manifest.json nor index.json: if it holds a root file system, unpack it and load the directory")
}

// reread returns a reader of its own for the same bytes.
func reread(file *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(file, 0, file.Size())
}

// nameSources gives each source its full names: the user's choice, or else those that it came with.
func nameSources(sources []source, chosen string) error {
	switch {
	case len(sources) == 0:
		return errors.New("the archive holds no image")
	case chosen != "" && len(sources) > 1:
		return fmt.Errorf("the archive holds %d images, and --name can name only one", len(sources))
	case chosen != "":
		sources[0].names = []string{chosen}
	}
	for _, src := range sources {
		if len(src.names) == 0 {
			return errors.New("the image has no name: give one with --name")
		}
		for i, name := range src.names {
			var err error
			if src.names[i], err = parseTag(name); err != nil {
				return fmt.Errorf("%w; give another with --name", err)
			}
		}
	}
	return nil
}
