package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/diskuse"
	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/presence"
)

const (
	// listedImages is how many of its images a node reports: the largest, as those matter to the scheduler.
	listedImages = 50
	// imageRest is how long an image lies unused before it may go, unless the disk is nearly full.
	imageRest = 2 * time.Minute
	// Unused images go while more than this share of the disk is taken.
	fullDisk = 0.85
)

// imageList returns nil if the runtime does not answer.
func (s *session) imageList(ctx context.Context) []corev1.ContainerImage {
	ctx, cancel := context.WithTimeout(ctx, presence.HeartbeatInterval)
	defer cancel()
	answer, err := s.images.ListImages(ctx, &cri.ListImagesRequest{})
	if err != nil {
		return nil
	}
	slices.SortFunc(answer.Images, func(a, b *cri.Image) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Id, b.Id)) })
	list := []corev1.ContainerImage{}
	for _, image := range answer.Images[:min(len(answer.Images), listedImages)] {
		names := slices.Concat(slices.Sorted(slices.Values(image.RepoDigests)), slices.Sorted(slices.Values(image.RepoTags)))
		list = append(list, corev1.ContainerImage{Names: names, SizeBytes: int64(image.Size)})
	}
	return list
}

// collectImages removes pulled images that no container or pod needs, the longest unused first, for
// as long as the disk is full. It reports whether it removed any.
func (v *surveyor) collectImages(ctx context.Context, now time.Time, urgent bool) (removed bool, err error) {
	if !urgent && !v.diskIsFull() {
		v.unusedSince = nil
		return false, nil
	}
	images, err := v.unusedImages(ctx)
	since := map[string]time.Time{}
	for _, image := range images {
		since[image.Id] = cmp.Or(v.unusedSince[image.Id], now)
	}
	v.unusedSince = since
	slices.SortFunc(images, func(a, b *cri.Image) int { return since[a.Id].Compare(since[b.Id]) })
	for _, image := range images {
		if !urgent && (now.Sub(since[image.Id]) < imageRest || !v.diskIsFull()) {
			break
		}
		if _, err := v.images.RemoveImage(ctx, &cri.RemoveImageRequest{Image: &cri.ImageSpec{Image: image.Id}}); err != nil {
			return removed, err
		}
		removed = true
	}
	return removed, err
}

func (s *session) diskIsFull() bool {
	disk, err := diskuse.DiskOf(s.Dir)
	return err == nil && float64(disk.Bytes-disk.FreeBytes) > fullDisk*float64(disk.Bytes)
}

func (s *session) unusedImages(ctx context.Context) ([]*cri.Image, error) {
	images, err := s.images.ListImages(ctx, &cri.ListImagesRequest{})
	if err != nil {
		return nil, err
	}
	containers, err := s.runtime.ListContainers(ctx, &cri.ListContainersRequest{})
	if err != nil {
		return nil, err
	}
	needed := map[string]bool{}
	for _, c := range containers.Containers {
		if c.State != cri.ContainerState_CONTAINER_EXITED || s.Foreign { // only there does an ended container hold its image
			needed[c.ImageId], needed[c.ImageRef] = true, true
		}
	}
	for _, pod := range s.allPods() {
		for m := range lifecycle.Members(pod) {
			if name, err := reference.ParseDockerRef(m.Image); err == nil && !lifecycle.Terminal(pod) {
				needed[name.String()] = true
			}
		}
	}
	return slices.DeleteFunc(images.Images, func(image *cri.Image) bool {
		// Another runtime does not say which images were loaded, or who else wants them.
		_, ours := s.pulled.Load(image.Id)
		return image.Pinned || s.Foreign && !ours ||
			slices.ContainsFunc(slices.Concat([]string{image.Id}, image.RepoTags, image.RepoDigests), func(name string) bool { return needed[name] })
	}), nil
}
