// Package diskuse measures how much of a disk a directory takes, and how much is left.
package diskuse

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Of returns the bytes that the files under dir take on its own file system. What cannot be read
// counts as nothing, since files come and go meanwhile.
func Of(dir string) (bytes int64) {
	var top unix.Stat_t
	if unix.Lstat(dir, &top) != nil {
		return 0
	}
	linked := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		var file unix.Stat_t
		switch {
		case entry == nil || unix.Lstat(path, &file) != nil || linked[file.Ino]:
		case file.Dev == top.Dev:
			bytes += file.Blocks * 512
			if file.Nlink > 1 && !entry.IsDir() {
				linked[file.Ino] = true
			}
		case entry.IsDir():
			return filepath.SkipDir
		}
		return nil
	})
	return bytes
}

// Meter measures one directory again and again, and spends at most a hundredth of the time on it.
type Meter struct {
	mu    sync.Mutex
	bytes int64
	next  time.Time
}

// Of is [Of], or its last result.
func (m *Meter) Of(dir string) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if began := time.Now(); !began.Before(m.next) {
		m.bytes = Of(dir)
		m.next = began.Add(100 * time.Since(began))
	}
	return m.bytes
}

// Disk is the size of a file system, and what is free of it.
type Disk struct{ Bytes, FreeBytes, Inodes, FreeInodes int64 }

// DiskOf measures the file system that holds dir.
func DiskOf(dir string) (Disk, error) {
	var s unix.Statfs_t
	if err := unix.Statfs(dir, &s); err != nil {
		return Disk{}, fmt.Errorf("measuring the disk of %s: %w", dir, err)
	}
	block := uint64(s.Bsize)
	return Disk{int64(s.Blocks * block), int64(s.Bavail * block), int64(s.Files), int64(s.Ffree)}, nil
}
