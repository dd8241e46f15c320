//go:build linux

// Package cni connects pods with the plugins of a CNI configuration, in place of proa's own network.
package cni

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/containernetworking/cni/libcni"
	types100 "github.com/containernetworking/cni/pkg/types/100"
	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	podLink = "eth0"
	// patience bounds one run of the plugins.
	patience = 2 * time.Minute
)

// Network is a runtime's network.
type Network struct {
	// Dir holds configurations, of which the first by name counts. It is read for each pod, since
	// an add-on writes it only once its own pod runs.
	Dir string
	// Plugins is the folder of the programs, and Cache where their results are kept.
	Plugins, Cache string
	// Range is offered to plugins that take the capability ipRanges.
	Range netip.Prefix
}

func (n Network) runner() *libcni.CNIConfig {
	return libcni.NewCNIConfigWithCacheDir([]string{n.Plugins}, n.Cache, nil)
}

func (n Network) load() (*libcni.NetworkConfigList, error) {
	files, err := libcni.ConfFiles(n.Dir, []string{".conf", ".conflist", ".json"})
	if err != nil || len(files) == 0 {
		return nil, errors.Join(fmt.Errorf("%s holds no CNI configuration", n.Dir), err)
	}
	file := slices.Min(files)
	text, err := os.ReadFile(file)
	if text = bytes.TrimPrefix(text, []byte("\uFEFF")); err == nil && !gjson.GetBytes(text, "plugins").Exists() {
		text = fmt.Appendf(nil, `{"cniVersion": %q, "name": %q, "plugins": [%s]}`, gjson.GetBytes(text, "cniVersion").Str, gjson.GetBytes(text, "name").Str, text)
	}
	list, unparsed := libcni.NetworkConfFromBytes(text)
	if err := cmp.Or(err, unparsed); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return list, nil
}

// Attach is AttachPod for a sandbox of which nothing more is known.
func (n Network) Attach(sandboxID, netnsPath string) (netip.Addr, error) {
	return n.AttachPod(sandboxID, netnsPath, nil)
}

// AttachPod runs the plugins, and returns the pod's IPv4 address.
func (n Network) AttachPod(sandboxID, netnsPath string, config *cri.PodSandboxConfig) (netip.Addr, error) {
	list, err := n.load()
	if err != nil {
		return netip.Addr{}, err
	}
	var ports []map[string]any
	for _, m := range config.GetPortMappings() {
		if m.HostPort != 0 {
			ports = append(ports, map[string]any{"hostPort": m.HostPort, "containerPort": m.ContainerPort, "protocol": strings.ToLower(m.Protocol.String()), "hostIP": m.HostIp})
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	pod := config.GetMetadata()
	answer, err := n.runner().AddNetworkList(ctx, list, &libcni.RuntimeConf{
		ContainerID: sandboxID, NetNS: netnsPath, IfName: podLink,
		Args: [][2]string{
			{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", pod.GetNamespace()}, {"K8S_POD_NAME", pod.GetName()}, {"K8S_POD_UID", pod.GetUid()}, {"K8S_POD_INFRA_CONTAINER_ID", sandboxID},
		},
		CapabilityArgs: map[string]any{"portMappings": ports, "ipRanges": [][]map[string]any{{{"subnet": n.Range}}}},
	})
	if err != nil { // nothing is cached, and a plugin may have done part of its work
		return netip.Addr{}, errors.Join(err, n.runner().DelNetworkList(ctx, list, &libcni.RuntimeConf{ContainerID: sandboxID, NetNS: netnsPath, IfName: podLink}))
	}
	result, err := types100.NewResultFromResult(answer)
	if err != nil {
		return netip.Addr{}, err
	}
	for _, ip := range result.IPs {
		if addr, ok := netip.AddrFromSlice(ip.Address.IP.To4()); ok {
			return addr, nil
		}
	}
	return netip.Addr{}, errors.New("the CNI plugins gave the pod no IPv4 address")
}

// Detach undoes AttachPod, with the configuration that it used.
func (n Network) Detach(sandboxID string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	attachments, err := n.runner().GetCachedAttachments(sandboxID)
	for _, a := range attachments {
		list, failed := libcni.NetworkConfFromBytes(a.Config)
		var file unix.Statfs_t
		if unix.Statfs(a.NetNS, &file) != nil || file.Type != unix.NSFS_MAGIC { // it ended with an earlier runtime
			a.NetNS = ""
		}
		if failed == nil {
			failed = n.runner().DelNetworkList(ctx, list, &libcni.RuntimeConf{ContainerID: sandboxID, NetNS: a.NetNS, IfName: a.IfName, Args: a.CniArgs, CapabilityArgs: a.CapabilityArgs})
		}
		err = errors.Join(err, failed)
	}
	return err
}
