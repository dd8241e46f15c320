//go:build linux

package proxy

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

const servicesChain = "KUBE-SERVICES"

// ipTables is the Backend that writes kube-proxy's chains into the nat table:
//
//	KUBE-SERVICES → a KUBE-SVC chain for each port → a KUBE-SEP chain for each endpoint → DNAT
//
// Each change is one run of iptables-restore, which is atomic. Names are hashes, and no user's text gets in.
type ipTables struct {
	// mark is the comment on the two rules that lead to the chains.
	mark string
	// written holds the Frontends in the kernel.
	written map[Frontend]bool
}

var hookChains = []string{"PREROUTING", "OUTPUT"}

func newIPTables(id string) (Backend, error) {
	for _, program := range []string{"iptables", "iptables-save", "iptables-restore"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("the proxy mode iptables needs the program %s, which is not on PATH", program)
		}
	}
	return ipTables{"proa-" + id, map[Frontend]bool{}}, nil
}

func (b ipTables) hook(chain string) string {
	return fmt.Sprintf("%s -m comment --comment %s -j %s", chain, b.mark, servicesChain)
}

func chainName(prefix string, of ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, of...))
	return prefix + base32.StdEncoding.EncodeToString(sum[:])[:16]
}

func dispatch(f Frontend) string {
	protocol := strings.ToLower(string(f.Protocol))
	return fmt.Sprintf("%s -d %s/32 -p %s -m %[3]s --dport %d -j %s", servicesChain, f.Address.Addr(), protocol, f.Address.Port(), chainName("KUBE-SVC-", f))
}

// script is the input of one iptables-restore. Declaring a chain empties it.
type script struct {
	declared map[string]bool
	lines    []string
}

func (s *script) add(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

func (s *script) route(f Frontend, route Route) {
	service := chainName("KUBE-SVC-", f)
	s.declared[service] = true
	recent := func(endpoint netip.AddrPort) string {
		return "-m recent --name " + chainName("KUBE-SEP-", route.Service, endpoint)
	}
	for _, endpoint := range route.Endpoints {
		if route.Affinity > 0 {
			s.add("-A %s %s --rcheck --seconds %.0f --reap -j %s", service, recent(endpoint), route.Affinity.Seconds(), chainName("KUBE-SEP-", f, endpoint))
		}
	}
	for i, endpoint := range route.Endpoints {
		chain, chance, remember := chainName("KUBE-SEP-", f, endpoint), "", ""
		if left := len(route.Endpoints) - i; left > 1 {
			chance = fmt.Sprintf("-m statistic --mode random --probability %.10f ", 1/float64(left))
		}
		if route.Affinity > 0 {
			remember = recent(endpoint) + " --set "
		}
		s.declared[chain] = true
		s.add("-A %s %s-j %s", service, chance, chain)
		s.add("-A %s -p %s %s-j DNAT --to-destination %s", chain, strings.ToLower(string(f.Protocol)), remember, endpoint)
	}
}

// run also deletes those of the old chains that the script has not declared.
func (s *script) run(old []string) error {
	for _, chain := range old {
		if !s.declared[chain] {
			s.declared[chain] = true
			s.add("-X %s", chain)
		}
	}
	text := []byte("*nat\n")
	for _, chain := range slices.Sorted(maps.Keys(s.declared)) {
		text = fmt.Appendf(text, ":%s - [0:0]\n", chain)
	}
	_, err := iptables(fmt.Sprintf("%s%s\nCOMMIT\n", text, strings.Join(s.lines, "\n")), "iptables-restore", "--wait", "--noflush")
	return err
}

func iptables(input, program string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %q", program, err, strings.TrimSpace(complaint.String()))
	}
	return string(output), nil
}

var ownChains = regexp.MustCompile(`(?m)^:(KUBE-SERVICES|KUBE-S(?:VC|EP)-\w{16}) `)

// present returns the chains that the kernel has, which hooks lead to them, and whether anyone else's does.
func (b ipTables) present() (chains []string, hooked map[string]bool, shared bool, err error) {
	saved, err := iptables("", "iptables-save", "-t", "nat")
	for _, found := range ownChains.FindAllStringSubmatch(saved, -1) {
		chains = append(chains, found[1])
	}
	hooked = map[string]bool{}
	for line := range strings.Lines(saved) {
		if strings.HasSuffix(line, "-j "+servicesChain+"\n") && strings.Contains(line, b.mark) {
			hooked[strings.Fields(line)[1]] = true
		} else if strings.HasSuffix(line, "-j "+servicesChain+"\n") {
			shared = true
		}
	}
	return chains, hooked, shared, err
}

func (b ipTables) Replace(all Plan) error {
	old, hooked, shared, err := b.present()
	if err != nil {
		return err
	}
	if shared {
		return errors.New("the chain " + servicesChain + " is a kube-proxy's or another cluster's: choose another --proxy-mode")
	}
	s := script{declared: map[string]bool{servicesChain: true}}
	for _, chain := range hookChains {
		if !hooked[chain] {
			s.add("-I %s", b.hook(chain))
		}
	}
	clear(b.written)
	for frontend, route := range all {
		b.written[frontend] = true
		s.add("-A %s", dispatch(frontend))
		s.route(frontend, route)
	}
	return s.run(old)
}

func (b ipTables) Update(before, after Plan) error {
	s, old := script{declared: map[string]bool{}}, []string(nil)
	for frontend, route := range before {
		if _, stays := after[frontend]; !stays {
			s.add("-D %s", dispatch(frontend))
			delete(b.written, frontend)
		}
		old = append(old, chainName("KUBE-SVC-", frontend))
		for _, endpoint := range route.Endpoints {
			old = append(old, chainName("KUBE-SEP-", frontend, endpoint))
		}
	}
	for frontend, route := range after {
		if _, known := before[frontend]; !known {
			s.add("-A %s", dispatch(frontend))
			b.written[frontend] = true
		}
		s.route(frontend, route)
	}
	return s.run(old)
}

func (b ipTables) Intact() bool {
	witnesses := []string{b.hook(hookChains[0]), b.hook(hookChains[1])}
	for frontend := range b.written { // any one will do
		witnesses = append(witnesses, dispatch(frontend))
		break
	}
	return !slices.ContainsFunc(witnesses, func(rule string) bool {
		_, err := iptables("", "iptables", strings.Fields("--wait -t nat -C "+rule)...)
		return err != nil
	})
}

func (ipTables) Close() error { return nil }

func (b ipTables) Remove() error {
	old, hooked, shared, err := b.present()
	s := script{declared: map[string]bool{}}
	for chain := range hooked {
		s.add("-D %s", b.hook(chain))
	}
	if shared {
		old = nil
	}
	if err != nil || len(old)+len(hooked) == 0 {
		return err
	}
	return s.run(old)
}
