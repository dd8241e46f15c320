package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

const (
	lastLines = 8
	// logPatience bounds the wait for a node that may not answer.
	logPatience = 1500 * time.Millisecond
	// A container that has ended twice counts as crashing until it has run for so long.
	steady = time.Minute
)

// containers returns what keeps a placed pod's containers from being ready.
func (e *exam) containers(pod *corev1.Pod) (causes []*Cause) {
	if len(pod.Status.ContainerStatuses) == 0 && !podstate.Ready(pod) {
		return e.beforeStart(pod)
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if end := status.State.Terminated; end == nil || end.ExitCode != 0 {
			// Nothing after it has begun.
			if causes = e.container(pod, status); causes != nil {
				return causes
			}
		}
	}
	for _, status := range pod.Status.ContainerStatuses {
		causes = append(causes, e.container(pod, status)...)
	}
	return causes
}

func specOf(pod *corev1.Pod, name string) (spec *corev1.Container, noun string) {
	named := func(c corev1.Container) bool { return c.Name == name }
	if i := slices.IndexFunc(pod.Spec.InitContainers, named); i >= 0 {
		return &pod.Spec.InitContainers[i], "init container " + name
	}
	return &pod.Spec.Containers[max(0, slices.IndexFunc(pod.Spec.Containers, named))], "container " + name
}

func (e *exam) container(pod *corev1.Pod, status corev1.ContainerStatus) []*Cause {
	spec, noun := specOf(pod, status.Name)
	waiting, end, last := status.State.Waiting, status.State.Terminated, status.LastTerminationState.Terminated
	switch {
	case waiting != nil && (strings.Contains(waiting.Reason, "Image") || waiting.Reason == "RegistryUnavailable"):
		return alone(e.image(pod, spec, waiting))
	case waiting != nil && strings.HasSuffix(waiting.Reason, "Error") && (last == nil || waiting.Reason != "RunContainerError"):
		if causes := e.references(pod); causes != nil {
			return causes
		}
		return alone(podFault("CannotStart", pod, status.Name, "cannot start its %s", noun).quoting(waiting.Message).then("Mend what that names, in the pod's spec."))
	case end != nil && end.ExitCode == 0 && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		return nil
	case end != nil, waiting != nil && (last != nil || waiting.Reason == "CrashLoopBackOff"),
		last != nil && status.RestartCount > 1 && e.now.Sub(last.FinishedAt.Time) < steady:
		return alone(e.crash(pod, status))
	case status.State.Running == nil:
		return e.beforeStart(pod)
	case status.Ready:
		return nil
	case last != nil && e.now.Sub(last.FinishedAt.Time) < steady:
		return alone(e.crash(pod, status))
	}
	return alone(e.notReady(pod, status))
}

func (e *exam) beforeStart(pod *corev1.Pod) []*Cause {
	if causes := slices.Concat(e.claimsOf(pod), e.references(pod)); causes != nil {
		return causes
	}
	return alone(e.stillStarting(pod))
}

func (e *exam) image(pod *corev1.Pod, spec *corev1.Container, waiting *corev1.ContainerStateWaiting) *Cause {
	c := podFault("Image", pod, spec.Name, "cannot get the image %s", spec.Image)
	// A back-off's own message only repeats the name.
	c.quoting(cmp.Or(e.warningThat(pod, func(event *corev1.Event) bool {
		return event.Reason == "Failed" && strings.Contains(event.Message, spec.Image)
	}), waiting.Message))
	for _, secret := range pod.Spec.ImagePullSecrets {
		if e.keysOf(Ref{Kind: "Secret", Namespace: pod.Namespace, Name: secret.Name}).missing {
			c.then("Create the Secret %s, which imagePullSecrets names and which does not exist.", secret.Name)
		}
	}
	switch waiting.Reason {
	case "InvalidImageName":
		return c.then("Correct the name: it is no image reference.")
	case "ErrImageNeverPull":
		return c.then("Load the image onto the node, as `proa image load` does, or change imagePullPolicy from Never.")
	}
	return c.then("Check its name and tag. A private registry needs imagePullSecrets, and a local image `proa image load` and a tag other than latest.")
}

// crash explains a container that has ended, or keeps ending.
func (e *exam) crash(pod *corev1.Pod, status corev1.ContainerStatus) *Cause {
	spec, noun := specOf(pod, status.Name)
	end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{ExitCode: -1})
	blame := func(reason, format string, args ...any) *Cause {
		c := podFault(reason, pod, status.Name, "has the %s %s", noun, fmt.Sprintf(format, args...)).quoting(end.Message)
		if status.RestartCount > 0 {
			c.Says += ", after " + rules.Plural(status.RestartCount, "restart")
		}
		c.deepen = func(c *Cause) { e.addLog(c, pod, status.Name, status.State.Terminated == nil) }
		return c
	}
	probe := e.failedProbe(pod, status.Name, "Liveness", "Startup")
	switch limit := spec.Resources.Limits.Memory(); {
	case end.Reason == "OOMKilled" && limit.IsZero():
		return blame("OutOfMemory", "killed as its node ran out of memory").then("Give it a memory request that covers what it uses.")
	case end.Reason == "OOMKilled":
		return blame("OutOfMemory", "killed at its memory limit of %s", limit).then("Raise the limit, or make the program use less.")
	case end.Reason == "StartError" || end.Reason == "ContainerCannotRun":
		c := blame("CannotStart", "failing to start").then("Check its command against what the image holds.")
		c.deepen = nil
		return c
	case probe != "" && (outlasted(end, spec.LivenessProbe) || outlasted(end, spec.StartupProbe)):
		return blame("Probe", "killed for failing its probe").quoting(probe, portHint(spec, cmp.Or(spec.LivenessProbe, spec.StartupProbe))).
			then("Point the probe at what the program serves, or give a slow start a startupProbe with more time.")
	case end.ExitCode == 0:
		return blame("Exits", "ending with exit code 0, and being started again").then("Make its command keep running, or run it as a Job.")
	case end.ExitCode < 0:
		return blame("Crash", "crashing").then("Read its log: `kubectl logs %s -c %s --previous`.", RefOf(pod).args(), status.Name)
	}
	previous := map[bool]string{true: " --previous"}[status.State.Terminated == nil]
	return blame("Crash", "crashing with exit code %d%s", end.ExitCode, exitHints[end.ExitCode]).
		then("Mend what the program complains of. `kubectl logs %s -c %s%s` has all that it said.", RefOf(pod).args(), status.Name, previous)
}

// outlasted reports whether a run was long enough for a probe to have ended it.
func outlasted(end *corev1.ContainerStateTerminated, probe *corev1.Probe) bool {
	return probe != nil && end.FinishedAt.Sub(end.StartedAt.Time).Seconds() >= float64(probe.InitialDelaySeconds+(probe.FailureThreshold-1)*probe.PeriodSeconds-1)
}

var exitHints = map[int32]string{
	126: " (a command cannot be executed)", 127: " (a command was not found)", 132: " (SIGILL)", 134: " (SIGABRT)", 137: " (SIGKILL)", 139: " (SIGSEGV)", 143: " (SIGTERM)",
}

func (e *exam) notReady(pod *corev1.Pod, status corev1.ContainerStatus) *Cause {
	spec, noun := specOf(pod, status.Name)
	c := podFault(starting, pod, status.Name, "has the %s running, but not ready", noun).then("Wait, or see in its log what it waits for.")
	if strings.HasPrefix(noun, "init") && !podstate.Sidecar(spec) {
		c = podFault("InitContainer", pod, status.Name, "waits for its %s, which still runs", noun).then("See in its log what it waits for.")
	}
	c.benign(e.recent(status.State.Running.StartedAt))
	if probe := e.failedProbe(pod, status.Name, "Readiness", "Startup"); probe != "" {
		c = podFault("Probe", pod, status.Name, "has the %s failing its probe", noun).quoting(probe, portHint(spec, cmp.Or(spec.ReadinessProbe, spec.StartupProbe))).
			then("Point the probe at what the program serves, or see in its log why it does not answer.")
	}
	c.deepen = func(c *Cause) { e.addLog(c, pod, status.Name, false) }
	return c
}

func (e *exam) failedProbe(pod *corev1.Pod, container string, kinds ...string) string {
	return e.warningThat(pod, func(event *corev1.Event) bool {
		kind, _, _ := strings.Cut(event.Message, " ")
		return event.Reason == "Unhealthy" && strings.HasSuffix(event.InvolvedObject.FieldPath, "{"+container+"}") &&
			slices.ContainsFunc(kinds, func(k string) bool { return strings.EqualFold(k, kind) })
	})
}

// portOf returns the number that a probe asks, or 0.
func portOf(probe *corev1.Probe) int32 {
	switch {
	case probe == nil:
	case probe.HTTPGet != nil:
		return probe.HTTPGet.Port.IntVal
	case probe.TCPSocket != nil:
		return probe.TCPSocket.Port.IntVal
	case probe.GRPC != nil:
		return probe.GRPC.Port
	}
	return 0
}

func portHint(spec *corev1.Container, probe *corev1.Probe) string {
	port := portOf(probe)
	if port == 0 || len(spec.Ports) == 0 || slices.ContainsFunc(spec.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port }) {
		return ""
	}
	return fmt.Sprintf("The probe asks port %d, and the container declares %s.", port, portsText(spec.Ports))
}

func portsText(ports []corev1.ContainerPort) string {
	var words []string
	for _, p := range ports {
		word := fmt.Sprint(p.ContainerPort)
		if p.Protocol != corev1.ProtocolTCP {
			word += "/" + string(p.Protocol)
		}
		if p.Name != "" {
			word += " (" + p.Name + ")"
		}
		words = append(words, word)
	}
	return cmp.Or(strings.Join(words, ", "), "no port")
}

// addLog fetches a container's last lines, beside the other work.
func (e *exam) addLog(c *Cause, pod *corev1.Pod, container string, previous bool) {
	e.fetches.Go(func() {
		ctx, cancel := context.WithTimeout(e.ctx, logPatience)
		defer cancel()
		lines, err := e.reader.Log(ctx, client.KeyOf(pod), container, previous, lastLines)
		// Upstream's node answers so, and with success, for a run that it has already removed.
		if previous && (apierrors.IsBadRequest(err) || len(lines) == 1 && strings.HasPrefix(lines[0], "unable to retrieve container logs")) {
			lines, err = e.reader.Log(ctx, client.KeyOf(pod), container, false, lastLines)
		}
		switch c.Log = lines; {
		case apierrors.IsForbidden(err):
			c.quoting("You may not read its log.")
		case err != nil:
			c.quoting("Its log cannot be read: " + err.Error())
		}
	})
}
