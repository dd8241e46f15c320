package loader

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A packer writes a directory as a tar. It follows no link.
type packer struct {
	w     *tar.Writer
	root  string
	owner *syscall.Stat_t      // of root
	seen  map[[2]uint64]string // names by device and inode, for hard links
}

// packDirectory gives root the files of the directory's owner, who means nothing in a container. Other owners stay.
func packDirectory(w io.Writer, dir string) error {
	root, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	p := packer{w: tar.NewWriter(w), root: root, owner: info.Sys().(*syscall.Stat_t), seen: map[[2]uint64]string{}}
	if err := filepath.WalkDir(root, p.visit); err != nil {
		return err
	}
	if len(p.seen) == 0 {
		return fmt.Errorf("the directory %q holds no file", dir)
	}
	return p.w.Close()
}

func (p packer) visit(path string, entry fs.DirEntry, err error) error {
	if err != nil || path == p.root || entry.Type()&(fs.ModeSocket|fs.ModeDevice) != 0 {
		return err
	}
	if strings.HasPrefix(entry.Name(), ".wh.") {
		return fmt.Errorf(`an image cannot hold %q, because ".wh." marks a deleted file`, path)
	}
	h, err := p.header(path, entry)
	if err != nil {
		return err
	}
	if err := p.w.WriteHeader(h); err != nil || h.Typeflag != tar.TypeReg {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if n, err := io.CopyN(p.w, f, h.Size); err != nil {
		return fmt.Errorf("send %q, at byte %d of %d: %w", path, n, h.Size, err)
	}
	return nil
}

func (p packer) header(path string, entry fs.DirEntry) (*tar.Header, error) {
	info, err := entry.Info()
	if err != nil {
		return nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	h := &tar.Header{Mode: int64(stat.Mode & 0o7777), ModTime: info.ModTime()}
	if h.Name, err = filepath.Rel(p.root, path); err != nil {
		return nil, err
	}
	if stat.Uid != p.owner.Uid {
		h.Uid = int(stat.Uid)
	}
	if stat.Gid != p.owner.Gid {
		h.Gid = int(stat.Gid)
	}
	inode := [2]uint64{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on macOS
	switch {
	case entry.IsDir():
		h.Typeflag = tar.TypeDir
	case entry.Type() == fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = os.Readlink(path)
	case entry.Type() == fs.ModeNamedPipe:
		h.Typeflag = tar.TypeFifo
	case p.seen[inode] != "":
		h.Typeflag, h.Linkname = tar.TypeLink, p.seen[inode]
	default:
		h.Typeflag, h.Size, p.seen[inode] = tar.TypeReg, info.Size(), h.Name
	}
	return h, err
}
