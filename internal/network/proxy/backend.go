//go:build linux

package proxy

import (
	"errors"
	"path/filepath"

	"github.com/proa-run/proa/internal/network/nft"
	"github.com/proa-run/proa/internal/network/podnet"
)

// Backend is one way of making the kernel follow a Plan. What it wrote outlives the process, so
// that Services answer while proa restarts.
type Backend interface {
	// Replace makes all the whole truth, whatever the kernel held.
	Replace(all Plan) error
	// Update changes only the Frontends that it is given. It follows a call that succeeded.
	Update(before, after Plan) error
	// Intact reports whether the kernel still holds what was written. It is called every few seconds.
	Intact() bool
	// Close lets go of the kernel, and leaves the rules in force.
	Close() error
	// Remove takes the rules out of the kernel.
	Remove() error
}

// Modes names the backends. The first is the default.
var Modes = []string{"nftables", "iptables", "ipvs"}

// New returns the backend of a mode, or says what the machine lacks for it. dir is for its notes.
func New(mode string, network podnet.Config, dir string) (Backend, error) {
	switch mode {
	case "iptables":
		return newIPTables(network.ID)
	case "ipvs":
		return newIPVS(network, filepath.Join(dir, "ipvs.json"))
	}
	return NewNFTables(network.ID), nil
}

// Remove takes all that the proxy has written in a mode out of the kernel.
func Remove(mode string, network podnet.Config, dir string) error {
	backend, err := New(mode, network, dir)
	if err == nil {
		err = errors.Join(backend.Remove(), backend.Close())
	} else if mode == "ipvs" { // a kernel without it holds nothing
		err = nil
	}
	return errors.Join(err, nft.DeleteTable(nft.Table(gateTable(network.ID))))
}
