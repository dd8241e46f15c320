//go:build cgo && !race

package reexec

import (
	"debug/elf"
	"errors"
	"os/user"
	"slices"
	"testing"
)

func TestLinksStatically(t *testing.T) {
	self, err := elf.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	if slices.ContainsFunc(self.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the program needs a dynamic loader")
	}
}

func TestUsersAreStillFound(t *testing.T) {
	root, err := user.LookupId("0")
	if err != nil || root.Username != "root" {
		t.Fatalf("user 0 is %v, %v", root, err)
	}
	if u, err := user.Lookup("nobody"); err != nil || u.Uid == "0" {
		t.Errorf("nobody is %v, %v", u, err)
	}
	if g, err := user.LookupGroupId("0"); err != nil || g.Name != "root" {
		t.Errorf("group 0 is %v, %v", g, err)
	}
	if g, err := user.LookupGroup("root"); err != nil || g.Gid != "0" {
		t.Errorf("the group root is %v, %v", g, err)
	}
	if groups, err := root.GroupIds(); err != nil || !slices.Contains(groups, "0") {
		t.Errorf("root's groups are %v, %v", groups, err)
	}
	if _, err := user.Lookup("no such user"); !errors.As(err, new(user.UnknownUserError)) {
		t.Errorf("an unknown user gives %v", err)
	}
}
