package scheduling

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

// volumeWait is the claims that must be bound before a pod is.
type volumeWait struct {
	bindings []model.Binding
	// selected holds the claims that have been seen to name the node. It is the owner's.
	selected map[model.Key]bool
	outcome  chan error
}

func (s *scheduler) promiseVolumes(w *waiter, bindings []model.Binding) *volumeWait {
	if len(bindings) == 0 {
		return nil
	}
	s.cluster.Promise(bindings)
	s.onVolumes[w] = &volumeWait{bindings, map[model.Key]bool{}, make(chan error, 1)}
	return s.onVolumes[w]
}

func (s *scheduler) releaseVolumes(w *waiter) {
	if wait := s.onVolumes[w]; wait != nil {
		delete(s.onVolumes, w)
		s.cluster.Release(wait.bindings)
	}
}

// bindVolumes points each volume at its claim, or asks for one to be made, and waits for the claims.
func (s *scheduler) bindVolumes(ctx context.Context, b *binding) error {
	if b.volumes == nil {
		return nil
	}
	for _, wanted := range b.volumes.bindings {
		if err := s.write(ctx, func(ctx context.Context) error { return s.writeVolume(ctx, wanted) }); err != nil {
			return fmt.Errorf("cannot bind the claim %s: %w", wanted.Claim.Name, err)
		}
	}
	timeout := s.env.Clock.NewTimer(b.profile.VolumeTimeout)
	defer timeout.Stop()
	select {
	case err := <-b.volumes.outcome:
		return err
	case <-timeout.C():
		return fmt.Errorf("the pod's claims were not bound within %s", b.profile.VolumeTimeout)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *scheduler) writeVolume(ctx context.Context, b model.Binding) error {
	if b.Volume == nil {
		_, err := client.For[*corev1.PersistentVolumeClaim](s.env.Client).Edit(ctx, b.Claim, "", func(claim *corev1.PersistentVolumeClaim) {
			if !metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnSelectedNode) {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnSelectedNode, b.Node)
			}
		})
		return err
	}
	_, err := client.For[*corev1.PersistentVolume](s.env.Client).Edit(ctx, b.Volume, "", func(volume *corev1.PersistentVolume) {
		if volume.Spec.ClaimRef == nil {
			volume.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: b.Claim.Namespace, Name: b.Claim.Name, UID: b.Claim.UID}
			metav1.SetMetaDataAnnotation(&volume.ObjectMeta, storagehelpers.AnnBoundByController, "yes")
		}
	})
	return err
}

// checkVolumes ends the waits that a change of storage has decided.
func (s *scheduler) checkVolumes() {
	for _, wait := range s.onVolumes {
		if done, err := wait.check(s.cluster); done || err != nil {
			select {
			case wait.outcome <- err:
			default:
			}
		}
	}
}

func (wait *volumeWait) check(c *model.Cluster) (done bool, err error) {
	done = true
	for _, b := range wait.bindings {
		key, node := b.ClaimKey(), c.Node(b.Node)
		claim := c.Storage.Claims[key]
		if claim == nil || claim.UID != b.Claim.UID || node == nil {
			return false, fmt.Errorf("the claim %s or the node %s was deleted", key.Name, b.Node)
		}
		if volume := c.Storage.Volumes[claim.Spec.VolumeName]; rules.Bound(claim) && volume != nil {
			if storagehelpers.CheckNodeAffinity(volume, node.Object.Labels) != nil {
				return false, fmt.Errorf("the claim %s got the volume %s, which %s cannot reach", key.Name, volume.Name, b.Node)
			}
			continue
		}
		done = false
		if b.Volume != nil {
			if now := c.Storage.Volumes[b.Volume.Name]; now == nil || now.Spec.ClaimRef != nil && !storagehelpers.IsVolumeBoundToClaim(now, claim) {
				return false, fmt.Errorf("the volume %s is no longer there for the claim %s", b.Volume.Name, key.Name)
			}
		} else if selected := claim.Annotations[storagehelpers.AnnSelectedNode]; selected == b.Node {
			wait.selected[key] = true
		} else if selected != "" || wait.selected[key] || metav1.HasAnnotation(b.Claim.ObjectMeta, storagehelpers.AnnSelectedNode) {
			return false, fmt.Errorf("the provisioner makes no volume for the claim %s on %s", key.Name, b.Node)
		}
	}
	return done, nil
}
