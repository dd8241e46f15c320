package cri

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// maxAccountFile bounds an image's /etc/passwd and /etc/group.
const maxAccountFile = 16 << 20

// wantedUser returns the user and the group, each a name, a number or empty. The image's group goes with its user.
func wantedUser(security *api.LinuxContainerSecurityContext, imageUser string) (who, group string) {
	switch {
	case security.GetRunAsUsername() != "":
		who = security.RunAsUsername
	case security.GetRunAsUser() != nil:
		who = strconv.FormatInt(security.RunAsUser.Value, 10)
	default:
		who, group, _ = strings.Cut(imageUser, ":")
	}
	if security.GetRunAsGroup() != nil {
		group = strconv.FormatInt(security.RunAsGroup.Value, 10)
	}
	return who, group
}

// resolveUser looks up names, the default group and memberships in the image at root.
func resolveUser(root string, security *api.LinuxContainerSecurityContext, imageUser string) (specs.User, error) {
	passwd, err := readAccountFile(root, "/etc/passwd")
	if err != nil {
		return specs.User{}, err
	}
	groups, err := readAccountFile(root, "/etc/group")
	if err != nil {
		return specs.User{}, err
	}
	who, group := wantedUser(security, imageUser)
	// Asked with a group, the library leaves out the user's memberships, so it is asked twice.
	member, err := user.GetExecUser(who, nil, bytes.NewReader(passwd), bytes.NewReader(groups))
	if err != nil {
		return specs.User{}, invalid("the image has no user %q: %v", who, err)
	}
	chosen, err := user.GetExecUser(who+":"+group, nil, bytes.NewReader(passwd), bytes.NewReader(groups))
	if err != nil {
		return specs.User{}, invalid("the image has no group %q: %v", group, err)
	}
	gids := append([]int64{int64(chosen.Gid)}, security.GetSupplementalGroups()...)
	if security.GetSupplementalGroupsPolicy() == api.SupplementalGroupsPolicy_Merge {
		for _, gid := range member.Sgids {
			gids = append(gids, int64(gid))
		}
	}
	return checkedUser(int64(chosen.Uid), gids)
}

// checkedUser takes the primary group first. It refuses numbers that would wrap around, perhaps to root's.
func checkedUser(uid int64, gids []int64) (specs.User, error) {
	for _, id := range append([]int64{uid}, gids...) {
		if id < 0 || id > math.MaxInt32 {
			return specs.User{}, invalid("the user or group ID %d is not between 0 and %d", id, math.MaxInt32)
		}
	}
	u := specs.User{UID: uint32(uid), GID: uint32(gids[0])}
	// The primary group is listed too, or a set-group-ID program could shed it.
	for _, gid := range slices.Compact(slices.Sorted(slices.Values(gids))) {
		u.AdditionalGids = append(u.AdditionalGids, uint32(gid))
	}
	return u, nil
}

// readAccountFile reads a file of an image in which nothing runs yet. A missing one is empty.
func readAccountFile(root, name string) ([]byte, error) {
	path, err := securejoin.SecureJoin(root, name)
	if err != nil {
		return nil, err
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxAccountFile:
		return nil, invalid("the image's %s is not a regular file of at most %d MiB", name, maxAccountFile>>20)
	}
	return os.ReadFile(path)
}

func reportUser(u specs.User) *api.ContainerUser {
	report := &api.LinuxContainerUser{Uid: int64(u.UID), Gid: int64(u.GID)}
	for _, gid := range u.AdditionalGids {
		report.SupplementalGroups = append(report.SupplementalGroups, int64(gid))
	}
	return &api.ContainerUser{Linux: report}
}
