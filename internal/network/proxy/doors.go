//go:build linux

package proxy

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/network/podnet"
	"github.com/proa-run/proa/internal/network/ports"
)

// doors are the host's ports that Services hold. Rules carry what comes to the node's address. The
// listeners serve loopback and the host's other addresses.
type doors struct {
	Config
	// blocked holds why a Service lacks one of its ports.
	blocked map[client.Key]string

	mu sync.Mutex
	// held is nil once the proxy has stopped.
	held map[Frontend]door
}

type door struct {
	purpose
	release func()
}

// purpose is all that a door's listener depends on.
type purpose struct {
	service client.Key
	inner   netip.AddrPort
	// guarded doors have source ranges, and so serve only loopback.
	guarded bool
}

func (e entrance) purpose() purpose { return purpose{e.Service, e.inner, len(e.sources) > 0} }

// closeOthers frees the ports that a Service had and no longer wants.
func (d *doors) closeOthers(had, wants []entrance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range had {
		same := func(wanted entrance) bool { return wanted.Frontend == e.Frontend && wanted.purpose() == e.purpose() }
		if held, ok := d.held[e.Frontend]; ok && held.service == e.Service && !slices.ContainsFunc(wants, same) {
			held.release()
			delete(d.held, e.Frontend)
		}
	}
}

func (d *doors) closeAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, held := range d.held {
		held.release()
	}
	d.held = nil
}

// open returns the entrances that a Service may have, and what there is new to say of the others.
func (d *doors) open(service client.Key, wanted []entrance) (granted []entrance, complaint string) {
	var problems []string
	for _, e := range wanted {
		if err := d.hold(e); err != nil {
			problems = append(problems, err.Error())
		} else {
			granted = append(granted, e)
		}
	}
	said, problem := d.blocked[service], strings.Join(problems, "; ")
	if d.blocked[service] = problem; problem == "" {
		delete(d.blocked, service)
	}
	if problem == said {
		return granted, ""
	}
	return granted, problem
}

func (d *doors) hold(e entrance) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	address := e.Address
	switch {
	case !e.inner.IsValid(), e.Protocol == corev1.ProtocolSCTP, d.held == nil, d.held[e.Frontend].service == e.Service:
		return nil
	case address.Addr() == d.Address:
		address = netip.AddrPortFrom(netip.IPv4Unspecified(), address.Port())
	case !podnet.IsOwn(address.Addr()):
		return nil
	}
	h, err := d.Ports.Take(strings.ToLower(string(e.Protocol)), address, "the Service "+e.Service.String())
	if err != nil {
		return err
	}
	p := e.purpose()
	if d.held[e.Frontend] = (door{p, h.Release}); h.UDP != nil {
		go ports.ForwardLoopback(h.UDP, p.inner)
		return nil
	}
	go ports.Forward(h.TCP, func(client net.Conn) (netip.AddrPort, bool) {
		return p.inner, !p.guarded || client.RemoteAddr().(*net.TCPAddr).IP.IsLoopback()
	})
	return nil
}
