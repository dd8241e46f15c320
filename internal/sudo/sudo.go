// Package sudo knows on whose behalf proa runs. A real node needs root, but the cluster belongs to
// the person who typed `sudo proa up`.
package sudo

import (
	"os"
	"os/user"
	"strconv"
)

// Invoker returns the user and group that ran sudo, if this process is root because of it.
func Invoker() (uid, gid int, ok bool) {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	return uid, gid, os.Geteuid() == 0 && uidErr == nil && gidErr == nil && uid > 0
}

// User returns the user who ran sudo, or else the current one.
func User() (*user.User, error) {
	if uid, _, ok := Invoker(); ok {
		return user.LookupId(strconv.Itoa(uid))
	}
	return user.Current()
}
