package crispec

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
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

// dnsConfig returns nil for a pod that uses the host's resolvers as they are.
func dnsConfig(pod *corev1.Pod, resolvConf string) *cri.DNSConfig {
	own := pod.Spec.DNSConfig
	if own == nil {
		return nil
	}
	config := &cri.DNSConfig{}
	if pod.Spec.DNSPolicy != corev1.DNSNone {
		config = parseResolvConf(resolvConf)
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
