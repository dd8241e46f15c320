package etcd

import (
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// freeBytes returns what this process may still write to the disk of a path.
func freeBytes(path string) int64 {
	var disk unix.Statfs_t
	if unix.Statfs(path, &disk) != nil || disk.Blocks == 0 {
		return math.MaxInt64
	}
	if isRoot {
		return int64(disk.Bfree) * disk.Bsize
	}
	return int64(disk.Bavail) * disk.Bsize
}

var isRoot = os.Geteuid() == 0

// allocate gives a file blocks up to a length, and leaves its size alone. Not every filesystem can.
func allocate(path string, length int64) {
	if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
		_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, length)
		_ = file.Close()
	}
}
