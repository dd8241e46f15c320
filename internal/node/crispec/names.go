package crispec

import (
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/network/names"
)

// Hosts returns the text of the pod's /etc/hosts. A pod on the host's network starts from hostFile.
func Hosts(pod *corev1.Pod, podIP, hostFile string) string {
	var text strings.Builder
	if pod.Spec.HostNetwork {
		text.WriteString(hostFile + "\n")
	} else {
		short, full := hostnames(pod)
		text.WriteString("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n")
		fmt.Fprintf(&text, "%s\t%s\n", podIP, strings.TrimSpace(full+"\t"+short))
	}
	for _, alias := range pod.Spec.HostAliases {
		fmt.Fprintf(&text, "%s\t%s\n", alias.IP, strings.Join(alias.Hostnames, "\t"))
	}
	return text.String()
}

// inheritedDNS returns what a pod's policy gives it.
func (n Node) inheritedDNS(pod *corev1.Pod) *cri.DNSConfig {
	host := parseResolvConf(n.ResolvConf)
	switch policy := pod.Spec.DNSPolicy; {
	case policy == corev1.DNSNone:
		return &cri.DNSConfig{}
	case n.NameServer == "":
	case policy == corev1.DNSClusterFirstWithHostNet, policy == corev1.DNSClusterFirst && !pod.Spec.HostNetwork:
		searches := []string{pod.Namespace + ".svc." + names.Domain, "svc." + names.Domain, names.Domain}
		return &cri.DNSConfig{Servers: []string{n.NameServer}, Searches: appendNew(searches, host.Searches), Options: []string{"ndots:5"}}
	case !pod.Spec.HostNetwork && slices.ContainsFunc(host.Servers, func(server string) bool { return net.ParseIP(server).IsLoopback() }):
		host.Servers = []string{n.NameServer} // a pod has a loopback of its own, and the cluster's server asks the host's
	}
	return host
}

func (n Node) dnsConfig(pod *corev1.Pod) *cri.DNSConfig {
	config, own := n.inheritedDNS(pod), pod.Spec.DNSConfig
	if own == nil {
		return config
	}
	config.Servers = appendNew(config.Servers, own.Nameservers)
	config.Searches = appendNew(config.Searches, own.Searches)
	for _, option := range own.Options {
		config.Options = slices.DeleteFunc(config.Options, func(inherited string) bool {
			name, _, _ := strings.Cut(inherited, ":")
			return name == option.Name
		})
		text := option.Name
		if option.Value != nil {
			text += ":" + *option.Value
		}
		config.Options = append(config.Options, text)
	}
	return config
}

func parseResolvConf(text string) *cri.DNSConfig {
	config := &cri.DNSConfig{}
	for line := range strings.Lines(text) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "nameserver":
			config.Servers = append(config.Servers, words[1])
		case words[0] == "search":
			config.Searches = words[1:]
		case words[0] == "options":
			config.Options = append(config.Options, words[1:]...)
		}
	}
	return config
}

func appendNew(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
