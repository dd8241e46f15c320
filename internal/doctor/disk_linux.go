package doctor

import (
	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// The store wants 120 MiB for its first start. A node evicts pods below a tenth of its disk.
const leastFree, comfortable = 128 << 20, 2 << 30

var drawbacks = map[uint32]string{
	unix.TMPFS_MAGIC:           "is in memory, so the cluster ends with a reboot",
	unix.OVERLAYFS_SUPER_MAGIC: "is on overlayfs, which cannot hold containers' files; in a container, mount a volume there",
	unix.NFS_SUPER_MAGIC:       "is on NFS, which cannot hold containers' files",
	unix.BTRFS_SUPER_MAGIC:     "is on Btrfs, where room cannot be reserved, so a full disk may end the server",
	0x2fc12fc1:                 "is on ZFS, where room cannot be reserved, so a full disk may end the server",
}

func (v *visit) filesystem(path string) {
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil {
		v.note(Skipped, "", "%s: %v", path, err)
		return
	}
	const remedy = "Free some room, or choose another --data-dir."
	switch free := disk.Bavail * uint64(disk.Bsize); {
	case free < leastFree:
		v.note(Failed, remedy, "%s has only %s free", path, humanize.IBytes(free))
	case disk.Files > 0 && disk.Ffree < disk.Files/20:
		v.note(Warning, remedy, "%s has only %d inodes free, and a node evicts pods below 5%%", path, disk.Ffree)
	case free < comfortable || disk.Bavail < disk.Blocks/10:
		v.note(Warning, remedy, "%s has only %s free, and a node evicts pods below 10%%", path, humanize.IBytes(free))
	default:
		v.ok("%s has %s free", path, humanize.IBytes(free))
	}
	if drawback := drawbacks[uint32(disk.Type)]; drawback != "" {
		v.note(Warning, "Put --data-dir on ext4 or XFS.", "%s %s", path, drawback)
	}
}
