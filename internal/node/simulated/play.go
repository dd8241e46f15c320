package simulated

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/node/lifecycle"
)

const (
	runtimeName = "simulated"
	// A stopped container exits as a process that SIGTERM or SIGKILL ended: its work is not done,
	// so a Job must not count it as a success.
	terminatedCode, killedCode = 143, 137
)

// play stands in for the container runtime during one look at a pod. A pod's status is all its
// state, so a fleet holds nothing for a settled pod and loses nothing in a restart.
type play struct {
	pod     *corev1.Pod
	scripts map[string]script
	// mistake is what is wrong with the annotations. No container starts while there is one.
	mistake error
	state   lifecycle.State
	now     time.Time
	// endingSince is when the pod's containers were first asked to stop, or zero.
	endingSince time.Time
}

func newPlay(pod *corev1.Pod, now time.Time) *play {
	p := &play{pod: pod, state: lifecycle.Recall(pod), now: now}
	p.scripts, p.mistake = scriptsOf(pod)
	for _, c := range p.state.Containers {
		if c.Latest != nil {
			c.Latest.Streak = streakOf(c.Latest.ID)
		}
	}
	return p
}

// advance carries out steps until the pod has to wait, and returns the last. It ends because
// only a container's first restart is immediate.
func (p *play) advance() lifecycle.Step {
	for {
		wake := p.runScripts()
		step := lifecycle.Plan(p.pod, p.state, p.now)
		if !p.perform(&step) {
			if !wake.IsZero() {
				step.WakeBy(wake)
			}
			return step
		}
	}
}

// runScripts lets each running container do what its script says, and returns the next exit's time.
func (p *play) runScripts() time.Time {
	var next lifecycle.Step
	for m := range lifecycle.Members(p.pod) {
		c, script := p.state.Containers[m.Name], p.scripts[m.Name]
		if !c.Running() {
			continue
		}
		c.Started, c.Ready = true, !script.unready
		if code, exits := script.exit(m.Role, c.Latest); exits {
			if due := c.Latest.StartedAt.Add(script.exitAfter); script.exitAfter > 0 && due.After(p.now) {
				next.WakeBy(due)
			} else {
				c.Latest.Exit = lifecycle.Exited(code, p.now)
			}
		}
		p.state.Containers[m.Name] = c
	}
	return next.Wake
}

// perform reports whether the step changed anything.
func (p *play) perform(step *lifecycle.Step) (changed bool) {
	if step.StopSandbox || step.StartSandbox && p.state.PodIP != "" {
		p.state.Sandbox = step.StartSandbox
		return true
	}
	for _, start := range step.Start {
		changed = p.start(start) || changed
	}
	for _, stop := range step.Stop {
		changed = p.stop(step, stop.Name) || changed
	}
	return changed
}

func (p *play) start(start lifecycle.Start) bool {
	c := p.state.Containers[start.Name]
	switch reason := p.scripts[start.Name].waiting; {
	case p.mistake != nil:
		c.Blocked = &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: p.mistake.Error()}
	case reason != "":
		c.Blocked = &corev1.ContainerStateWaiting{Reason: reason, Message: "held by the annotation " + Waiting}
	default:
		c.Previous, c.Latest = c.Latest, &lifecycle.Run{
			ID: runID(p.pod, start), Attempt: start.Attempt, Streak: start.Streak,
			Image: start.Image, ImageID: start.Image, StartedAt: p.now,
		}
	}
	p.state.Containers[start.Name] = c
	return c.Blocked == nil
}

func (p *play) stop(step *lifecycle.Step, container string) bool {
	code := int32(terminatedCode)
	if takes := p.scripts[container].stopAfter; step.Ending && takes > 0 {
		if p.endingSince.IsZero() {
			p.endingSince = p.now
		}
		if grace := lifecycle.GracePeriod(p.pod); takes > grace {
			takes, code = grace, killedCode
		}
		if due := p.endingSince.Add(takes); due.After(p.now) {
			step.WakeBy(due)
			return false
		}
	}
	p.state.Containers[container].Latest.Exit = lifecycle.Exited(code, p.now)
	return true
}

// runID ends in the run's streak, for which a pod's status has no field.
func runID(pod *corev1.Pod, start lifecycle.Start) string {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, pod.UID, "/", start.Name, "/", start.Attempt)
	return fmt.Sprintf("%s://%016x-%d", runtimeName, hash.Sum64(), start.Streak)
}

func streakOf(id string) int32 {
	streak, _ := strconv.ParseUint(id[strings.LastIndexByte(id, '-')+1:], 10, 16) // 0 for an ID that is not ours
	return int32(streak)
}
