// Package crilog writes a container's output in the format that CRI prescribes, one record a line:
//
//	2026-01-02T03:04:05.000000000Z stdout F text
//
// The tag F ends a line of output; after P, the line goes on in the stream's next record.
package crilog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	// maxText is the most output that one record holds.
	maxText = 16 << 10
	// maxFile is the size at which a log moves to the name with ".1" added, over the one before.
	maxFile = 10 << 20
	// stamp is RFC 3339 with a fixed width.
	stamp = "2006-01-02T15:04:05.000000000Z07:00"
)

// A File is a container's log.
type File struct {
	path string

	mu     sync.Mutex
	out    *os.File
	size   int
	closed bool
}

// Open opens the log at path for appending, and makes its directory. With an empty path, output is thrown away.
func Open(path string) (*File, error) {
	if path == "" {
		path = os.DevNull
	}
	f := &File{path: path}
	return f, f.Reopen()
}

// Reopen goes on in a new file, after the old one was renamed or removed.
func (f *File) Reopen() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reopen()
}

func (f *File) reopen() error {
	if f.closed {
		return os.ErrClosed
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	out, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	old := f.out
	f.out, f.size = out, 0
	if old == nil {
		return nil
	}
	return old.Close()
}

// Close closes the log for good.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return f.out.Close()
}

// Copy logs r as the named stream until reading fails, and returns the first error in writing. It reads on after such
// an error, because a full disk must not block the container.
func (f *File) Copy(stream string, r io.Reader) error {
	in := bufio.NewReaderSize(r, maxText)
	var batch []byte
	var failed error
	for {
		text, err := in.ReadSlice('\n')
		if len(text) > 0 {
			batch = appendRecord(batch, stream, text)
		}
		// Write before any read that may block.
		if ahead, _ := in.Peek(in.Buffered()); len(batch) > 0 && bytes.IndexByte(ahead, '\n') < 0 {
			if err := f.write(batch); failed == nil {
				failed = err
			}
			batch = batch[:0]
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return failed
		}
	}
}

func (f *File) write(records []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.size+len(records) > maxFile && f.path != os.DevNull {
		// Output that cannot be rotated is dropped, and does not fill the disk.
		if err := os.Rename(f.path, f.path+".1"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := f.reopen(); err != nil {
			return err
		}
	}
	n, err := f.out.Write(records)
	f.size += n
	return err
}

func appendRecord(b []byte, stream string, text []byte) []byte {
	tag := " P "
	if line, whole := bytes.CutSuffix(text, []byte{'\n'}); whole {
		text, tag = line, " F "
	}
	b = append(time.Now().UTC().AppendFormat(b, stamp), ' ')
	b = append(append(b, stream...), tag...)
	return append(append(b, text...), '\n')
}
