package cri

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// This file lists what CRI can ask for and the runtime cannot give. Running without it would look like success.

// refuseIf returns an error about the feature if it was asked for.
func refuseIf(asked bool, feature string) error {
	if !asked {
		return nil
	}
	return status.Errorf(codes.FailedPrecondition, "proa's runtime does not support %s", feature)
}

func checkSandbox(config *api.PodSandboxConfig, handler string) error {
	security := config.GetLinux().GetSecurityContext()
	return cmp.Or(
		refuseIf(handler != "" && handler != "runc", fmt.Sprintf("the runtime handler %q", handler)),
		checkSecurity(security),
	)
}

func checkContainer(config *api.ContainerConfig) error {
	security := config.GetLinux().GetSecurityContext()
	anyMount := func(is func(*api.Mount) bool) bool { return slices.ContainsFunc(config.Mounts, is) }
	return cmp.Or(
		checkSecurity(security),
		refuseIf(namesProfile(security.GetApparmorProfile()), "AppArmor profiles"), //nolint:staticcheck // older clients send it
		refuseIf(len(security.GetCapabilities().GetAddAmbientCapabilities()) > 0, "ambient capabilities"),
		refuseIf(len(config.CDIDevices) > 0, "CDI devices"),
		refuseIf(anyMount(func(m *api.Mount) bool { return m.GetImage().GetImage() != "" }), "image volumes"),
		refuseIf(anyMount(func(m *api.Mount) bool { return len(m.UidMappings)+len(m.GidMappings) > 0 }), "ID-mapped mounts"),
	)
}

// securityContext is what a sandbox's and a container's have in common.
type securityContext interface {
	GetNamespaceOptions() *api.NamespaceOption
	GetSelinuxOptions() *api.SELinuxOption
	GetSeccomp() *api.SecurityProfile
	GetSeccompProfilePath() string
	GetApparmor() *api.SecurityProfile
}

func checkSecurity(security securityContext) error {
	users := security.GetNamespaceOptions().GetUsernsOptions()
	return cmp.Or(
		refuseIf(security.GetSeccomp() == nil && namesProfile(security.GetSeccompProfilePath()), "seccomp profiles that are named in the old way"),
		refuseIf(confines(security.GetApparmor()), "AppArmor profiles"),
		refuseIf(proto.Size(security.GetSelinuxOptions()) > 0, "SELinux labels"),
		refuseIf(users != nil && !onNode(users.Mode), "user namespaces (hostUsers: false)"),
	)
}

func confines(p *api.SecurityProfile) bool {
	return p != nil && p.ProfileType != api.SecurityProfile_Unconfined
}

func namesProfile(name string) bool { return name != "" && name != "unconfined" }

func onNode(mode api.NamespaceMode) bool { return mode == api.NamespaceMode_NODE }
