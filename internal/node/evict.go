package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/diskuse"
	"github.com/proa-run/proa/internal/node/fit"
	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/pressure"
)

// pressureLingers is how long a condition outlasts its shortage, so that what was evicted does not come straight back.
const pressureLingers = time.Minute

func (v *surveyor) conditions(crossed []pressure.Signal, now time.Time) map[corev1.NodeConditionType]string {
	for _, signal := range crossed {
		v.short[signal] = now
	}
	maps.DeleteFunc(v.short, func(_ pressure.Signal, at time.Time) bool { return now.Sub(at) > pressureLingers })
	conditions := map[corev1.NodeConditionType]string{}
	for _, signal := range slices.Sorted(maps.Keys(v.short)) {
		conditions[signal.Condition()] = fmt.Sprintf("%s fell below its threshold", signal)
	}
	return conditions
}

// relieve evicts the pods that have passed their own limits. For a shortage it first removes images,
// and then evicts one pod, once those that it evicted before have gone.
func (v *surveyor) relieve(ctx context.Context, latest *survey, crossed []pressure.Signal) (err error) {
	diskIsShort := slices.Contains(crossed, pressure.Disk) || slices.Contains(crossed, pressure.Inodes)
	freeing, err := v.collectImages(ctx, latest.Time, diskIsShort)
	var uses []pressure.Use
	for _, pod := range v.allPods() {
		if lifecycle.Terminal(pod) || pod.Status.StartTime == nil {
			continue
		}
		if pod.Status.Reason == lifecycle.Evicted {
			freeing = true
			continue
		}
		use := v.useOf(pod, latest, diskIsShort || limitsDisk(pod))
		if excess := use.Excess(); excess != "" && !fit.Critical(pod) {
			freeing, err = true, errors.Join(err, v.evict(ctx, pod, excess, false))
		}
		uses = append(uses, use)
	}
	if len(crossed) == 0 || freeing {
		return err
	}
	if victim, why := pressure.Victim(crossed[0], uses); victim != nil {
		v.warnOfNode(ctx, "EvictionThresholdMet", fmt.Sprintf("Evicting a pod, as %s is below its threshold", crossed[0]))
		err = errors.Join(err, v.evict(ctx, victim, why, true))
	}
	return err
}

func limitsDisk(pod *corev1.Pod) bool {
	for m := range lifecycle.Members(pod) {
		if !m.Resources.Limits.StorageEphemeral().IsZero() {
			return true
		}
	}
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil })
}

// useOf leaves out the volumes unless told, as measuring them is slow.
func (s *session) useOf(pod *corev1.Pod, latest *survey, withVolumes bool) pressure.Use {
	use := pressure.Use{Pod: pod, Containers: map[string]int64{}, Volumes: map[string]int64{}}
	for name, c := range latest.pods[pod.UID] {
		use.Memory, use.Containers[name] = use.Memory+int64(c.workingSet), int64(c.root+c.logs)
	}
	for _, v := range pod.Spec.Volumes {
		if withVolumes && v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault {
			use.Volumes[v.Name] = diskuse.Of(filepath.Join(s.podsDir(), string(pod.UID), "volumes", v.Name))
		}
	}
	return use
}

// evict has a pod ended. disruption says that it is the node's fault, which a Job may choose not to count.
func (s *session) evict(ctx context.Context, pod *corev1.Pod, why string, disruption bool) error {
	s.warn(pod, "", lifecycle.Evicted, why)
	_, err := s.pods.Edit(ctx, pod, "status", func(pod *corev1.Pod) {
		if lifecycle.Terminal(pod) {
			return
		}
		pod.Status.Reason, pod.Status.Message = lifecycle.Evicted, why
		if disruption && !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget }) {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet,
				Message: why, LastTransitionTime: metav1.NewTime(s.env.Clock.Now()),
			})
		}
	})
	return err
}
