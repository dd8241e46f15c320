package node

import (
	"context"
	_ "crypto/sha256" // reference accepts only digests whose algorithm is linked in
	"fmt"
	"time"

	"github.com/distribution/reference"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/pullsecret"
)

const errImagePull = "ErrImagePull"

// pullHistory is the failed pulls of one container's image.
type pullHistory struct {
	image, lastError string
	failures         int32
	retryAt          time.Time
}

func (h pullHistory) failed(image, message string, now time.Time) pullHistory {
	if h.image != image {
		h.failures = 0
	}
	return pullHistory{image, message, h.failures + 1, now.Add(lifecycle.Backoff(h.failures + 1))}
}

func (w *worker) pullHistory(start lifecycle.Start) pullHistory {
	if s := w.setbacks[start.Name]; s != nil && s.pulls.image == start.Image {
		return s.pulls
	}
	return pullHistory{}
}

// ensureImage returns the container's image, pulling it if its policy says so. Backoff holds up
// only the pull: an image that someone loads meanwhile is found at the next attempt.
func (w *worker) ensureImage(ctx context.Context, pod *corev1.Pod, m lifecycle.Member, sandbox *cri.PodSandboxConfig, pulls pullHistory) (*cri.Image, error) {
	if _, err := reference.ParseAnyReference(m.Image); err != nil {
		return nil, &failure{"InvalidImageName", "InspectFailed", fmt.Errorf("%q is not the name of an image: %w", m.Image, err)}
	}
	image, err := w.findImage(ctx, m.Image)
	switch {
	case err != nil:
		return nil, err
	case image != nil && m.ImagePullPolicy != corev1.PullAlways:
		w.inform(pod, m.FieldPath(), "Pulled", fmt.Sprintf("Image %q is already on the node", m.Image))
		return image, nil
	case m.ImagePullPolicy == corev1.PullNever:
		const reason = "ErrImageNeverPull"
		return nil, &failure{reason, reason, fmt.Errorf("image %q is not on the node, and imagePullPolicy is Never", m.Image)}
	case w.env.Clock.Now().Before(pulls.retryAt) && !image.GetPinned():
		return nil, &failure{"ImagePullBackOff", "BackOff", fmt.Errorf("back-off %s after: %s", lifecycle.Backoff(pulls.failures), pulls.lastError)}
	}
	return w.pullImage(ctx, pod, m, sandbox)
}

func (w *worker) pullImage(ctx context.Context, pod *corev1.Pod, m lifecycle.Member, sandbox *cri.PodSandboxConfig) (*cri.Image, error) {
	w.inform(pod, m.FieldPath(), "Pulling", fmt.Sprintf("Pulling image %q", m.Image))
	began := w.env.Clock.Now()
	var pulled *cri.PullImageResponse
	var err error
	for _, login := range w.credentials(ctx, pod, m) {
		if pulled, err = w.images.PullImage(ctx, &cri.PullImageRequest{Image: &cri.ImageSpec{Image: m.Image}, Auth: login, SandboxConfig: sandbox}); err == nil {
			break
		}
	}
	if err != nil {
		return nil, &failure{errImagePull, "Failed", fmt.Errorf("image %q could not be pulled: %s", m.Image, status.Convert(err).Message())}
	}
	w.inform(pod, m.FieldPath(), "Pulled", fmt.Sprintf("Pulled image %q in %s", m.Image, w.env.Clock.Since(began).Round(time.Millisecond)))
	image, err := w.findImage(ctx, pulled.ImageRef)
	if err == nil && image == nil {
		err = &failure{errImagePull, "Failed", fmt.Errorf("image %q was removed as soon as it was pulled", m.Image)}
	}
	if err == nil {
		w.pulled.Store(image.Id, true)
		w.describeNode()
	}
	return image, err
}

// credentials returns those to try in turn. Where the pod has none for the image, that is nil alone.
func (w *worker) credentials(ctx context.Context, pod *corev1.Pod, m lifecycle.Member) (logins []*cri.AuthConfig) {
	for _, ref := range pod.Spec.ImagePullSecrets {
		secret, err := client.For[*corev1.Secret](w.env.Client).Fetch(ctx, client.Key{Namespace: pod.Namespace, Name: ref.Name})
		var found []*cri.AuthConfig
		if err == nil {
			found, err = pullsecret.For(m.Image, secret)
		}
		if logins = append(logins, found...); err != nil {
			w.warn(pod, "", "FailedToRetrieveImagePullSecret", fmt.Sprintf("The pull secret %q is not used: %v", ref.Name, err))
		}
	}
	if len(logins) == 0 {
		return []*cri.AuthConfig{nil}
	}
	return logins
}

// findImage returns nil if the node does not have the image.
func (w *worker) findImage(ctx context.Context, name string) (*cri.Image, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := w.images.ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: name}})
	if err != nil {
		return nil, &failure{"ImageInspectError", "InspectFailed", err}
	}
	return answer.Image, nil
}
