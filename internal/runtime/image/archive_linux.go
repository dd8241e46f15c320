package image

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
)

var (
	errCutShort  = errors.New("the archive is cut short")
	digestInName = regexp.MustCompile(`(?:^|[/:])([0-9a-f]{64})(?:\.json)?$`)
)

// An archive is a tar read in place. Nothing is extracted, so its names and links never touch the file system.
type archive map[string]member

type member struct {
	content *io.SectionReader
	link    string // the member that this one stands for; `docker save` stores a repeated layer so
}

// memberName gives "./a", "/a" and "a" one spelling.
func memberName(name string) string { return path.Clean("/" + name) }

func indexArchive(file *io.SectionReader) (archive, error) {
	a := archive{}
	cursor := reread(file)
	entries := tar.NewReader(cursor)
	for n := range maxEntries + 1 {
		h, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return a, nil
		case err != nil && n == 0:
			return nil, errors.New("it is not a `docker save` archive, an OCI archive or an executable")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errCutShort
		case err != nil:
			return nil, fmt.Errorf("the archive is damaged: %w", err)
		}
		switch name := memberName(h.Name); h.Typeflag {
		case tar.TypeReg:
			offset, _ := cursor.Seek(0, io.SeekCurrent)
			a[name] = member{content: io.NewSectionReader(file, offset, h.Size)}
		case tar.TypeSymlink:
			a[name] = member{link: path.Join(path.Dir(name), h.Linkname)}
		case tar.TypeLink:
			a[name] = member{link: h.Linkname}
		}
	}
	return nil, errTooManyEntries
}

func (a archive) has(name string) bool {
	_, ok := a[memberName(name)]
	return ok
}

func (a archive) open(name string) (*io.SectionReader, error) {
	at := name
	for range maxNesting + 1 {
		m, ok := a[memberName(at)]
		if !ok {
			break
		}
		if m.content != nil {
			return reread(m.content), nil
		}
		at = m.link
	}
	return nil, fmt.Errorf("the archive lacks %q", name)
}

func (a archive) layer(name string) opener {
	return func() (io.ReadCloser, error) {
		content, err := a.open(name)
		return io.NopCloser(content), err
	}
}

// document reads a small member. If its name is a digest, as a blob's is, the content must match.
func (a archive) document(name string) ([]byte, error) {
	content, err := a.open(name)
	if err != nil {
		return nil, err
	}
	if content.Size() > maxDocument {
		return nil, fmt.Errorf("%q has %d bytes, and may have %d", name, content.Size(), maxDocument)
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return nil, err
	}
	if claim := digestInName.FindStringSubmatch(name); claim != nil && claim[1] != digestOf(data).Hex {
		return nil, fmt.Errorf("%q is damaged: its content has the digest %s", name, digestOf(data))
	}
	return data, nil
}

func (a archive) decode(name string, into any) error {
	data, err := a.document(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("read %q: %w", name, err)
	}
	return nil
}
