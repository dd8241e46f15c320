package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

var hostPathTypes = map[corev1.HostPathType]fs.FileMode{
	corev1.HostPathDirectory:         fs.ModeDir,
	corev1.HostPathDirectoryOrCreate: fs.ModeDir,
	corev1.HostPathFile:              0,
	corev1.HostPathFileOrCreate:      0,
	corev1.HostPathSocket:            fs.ModeSocket,
	corev1.HostPathCharDev:           fs.ModeDevice | fs.ModeCharDevice,
	corev1.HostPathBlockDev:          fs.ModeDevice,
}

// prepareHostPath checks that the path is of its type, or creates it if the type says so.
func prepareHostPath(source *corev1.HostPathVolumeSource) error {
	kind := ptr.Deref(source.Type, corev1.HostPathUnset)
	info, err := os.Stat(source.Path)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case missing && (kind == corev1.HostPathDirectoryOrCreate || kind == corev1.HostPathUnset):
		return os.MkdirAll(source.Path, 0o755)
	case missing && kind == corev1.HostPathFileOrCreate:
		file, err := os.OpenFile(source.Path, os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		return file.Close()
	case err == nil && kind != corev1.HostPathUnset && info.Mode().Type() != hostPathTypes[kind]:
		return fmt.Errorf("hostPath %q is not of type %s", source.Path, kind)
	}
	return err
}
