package crispec

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/podenv"
)

// Inputs is what the agent has gathered for one run of a container.
type Inputs struct {
	Image     *cri.Image
	Variables map[string]string
	Mounts    []*cri.Mount
	// Target is the ID of the container whose processes an ephemeral one shares, if any.
	Target string
}

// LogPath returns where a run's log lies within its sandbox's log directory.
func LogPath(container string, attempt uint32) string {
	return path.Join(container, strconv.FormatUint(uint64(attempt), 10)+".log")
}

// Container returns the configuration of one run, or says why the container may not run.
func (n Node) Container(pod *corev1.Pod, run lifecycle.Start, in Inputs) (*cri.ContainerConfig, error) {
	security, err := containerSecurity(pod, run.Container, in.Image)
	if err != nil {
		return nil, err
	}
	if profile := security.Seccomp; profile.ProfileType == cri.SecurityProfile_Localhost {
		profile.LocalhostRef = path.Join(n.Profiles, path.Clean("/"+profile.LocalhostRef))
	}
	if options := security.NamespaceOptions; in.Target != "" && options.Pid == cri.NamespaceMode_CONTAINER {
		options.Pid, options.TargetId = cri.NamespaceMode_TARGET, in.Target
	}
	config := &cri.ContainerConfig{
		Metadata:    &cri.ContainerMetadata{Name: run.Name, Attempt: uint32(run.Attempt)},
		Image:       &cri.ImageSpec{Image: in.Image.GetId(), UserSpecifiedImage: run.Image},
		Command:     podenv.ExpandAll(run.Command, in.Variables),
		Args:        podenv.ExpandAll(run.Args, in.Variables),
		WorkingDir:  run.WorkingDir,
		Mounts:      in.Mounts,
		Labels:      podLabels(pod),
		Annotations: map[string]string{ImageAnnotation: run.Image, StreakAnnotation: strconv.Itoa(int(run.Streak))},
		LogPath:     LogPath(run.Name, uint32(run.Attempt)),
		Stdin:       run.Stdin, StdinOnce: run.StdinOnce, Tty: run.TTY,
		Linux: &cri.LinuxContainerConfig{Resources: n.Resources(pod, run.Container), SecurityContext: security},
	}
	config.Labels[ContainerLabel] = run.Name
	for _, name := range slices.Sorted(maps.Keys(in.Variables)) {
		config.Envs = append(config.Envs, &cri.KeyValue{Key: name, Value: []byte(in.Variables[name])})
	}
	if run.Lifecycle != nil && run.Lifecycle.StopSignal != nil {
		config.StopSignal = signal(*run.Lifecycle.StopSignal)
	}
	return config, nil
}

func signal(name corev1.Signal) cri.Signal {
	spelled := strings.NewReplacer("+", "PLUS", "-", "MINUS").Replace(string(name))
	return cri.Signal(cri.Signal_value["SIGNAL_"+spelled])
}

// Heeded says what of a configuration a runtime would pass over in silence, as an old one does.
func Heeded(config *cri.ContainerConfig, runtime *cri.StatusResponse) error {
	recursive := slices.ContainsFunc(runtime.GetRuntimeHandlers(), func(h *cri.RuntimeHandler) bool { return h.GetFeatures().GetRecursiveReadOnlyMounts() })
	for _, m := range config.Mounts {
		if m.RecursiveReadOnly && !recursive {
			return errors.New("the container runtime cannot make a mount recursively read-only")
		}
		if len(m.MountOptions) > 0 && !runtime.GetFeatures().GetMountOptions() {
			return errors.New("the container runtime takes no options for a mount")
		}
	}
	if config.Linux.SecurityContext.SupplementalGroupsPolicy == cri.SupplementalGroupsPolicy_Strict && !runtime.GetFeatures().GetSupplementalGroupsPolicy() {
		return errors.New("the container runtime does not know supplementalGroupsPolicy")
	}
	return nil
}
