package crispec

import (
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
		Linux: &cri.LinuxContainerConfig{Resources: n.containerResources(pod, run.Container), SecurityContext: security},
	}
	config.Labels["io.kubernetes.container.name"] = run.Name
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
