package simulated

import (
	"fmt"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// addressPool hands out pod addresses from one range for the whole fleet: a range for each of
// 5,000 nodes would not fit in a usual pod range. It learns what is taken from the pods' statuses.
type addressPool struct {
	cidr netip.Prefix

	mu      sync.Mutex
	holders map[netip.Addr]types.UID
	// last moves round the range, so that a freed address rests before it is used again.
	last netip.Addr
}

func newAddressPool(cidr netip.Prefix) *addressPool {
	return &addressPool{cidr: cidr.Masked(), holders: map[netip.Addr]types.UID{}, last: cidr.Masked().Addr()}
}

// observe follows one change of a pod.
func (p *addressPool) observe(old, cur *corev1.Pod) {
	if old != nil && (cur == nil || cur.UID != old.UID || cur.Status.PodIP != old.Status.PodIP) {
		p.release(old.Status.PodIP, old.UID)
	}
	if cur == nil || cur.Status.PodIP == "" {
		return
	}
	if addr, err := netip.ParseAddr(cur.Status.PodIP); err == nil && p.cidr.Contains(addr) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.holders[addr] = cur.UID
	}
}

// reserve returns a free address. The caller releases it if the pod's status does not come to show it.
func (p *addressPool) reserve(holder types.UID) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := p.cidr.Addr() // names the range, and goes to no pod
	if size := 1 << min(first.BitLen()-p.cidr.Bits(), 30); len(p.holders) >= size-1 {
		return "", fmt.Errorf("every address of the pod range %s is taken: delete pods, or use a larger range", p.cidr)
	}
	for {
		if p.last = p.last.Next(); !p.cidr.Contains(p.last) {
			p.last = first
		}
		if _, taken := p.holders[p.last]; !taken && p.last != first {
			p.holders[p.last] = holder
			return p.last.String(), nil
		}
	}
}

func (p *addressPool) release(ip string, holder types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if addr, err := netip.ParseAddr(ip); err == nil && p.holders[addr] == holder {
		delete(p.holders, addr)
	}
}
