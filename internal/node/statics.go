package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/static"
)

// settling is how long the folder of static pods is left alone after a change, so that an editor can finish.
const settling = 200 * time.Millisecond

// followStaticPods keeps the static pods as their folder has them.
func (s *session) followStaticPods(ctx context.Context) error {
	if s.StaticPods == "" {
		return nil
	}
	changes, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = changes.Close() })
	folder := staticFolder{session: s}
	if err := errors.Join(changes.Add(s.StaticPods), folder.read(ctx)); err != nil {
		return fmt.Errorf("the folder of static pods, %s: %w", s.StaticPods, err)
	}
	s.env.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-changes.Errors:
			case <-changes.Events:
				time.Sleep(settling)
			case <-time.After(2 * surveyInterval): // for a folder that was replaced, or a link's target
				_ = changes.Add(s.StaticPods)
			}
			if err := folder.read(ctx); err != nil {
				s.env.Log.Warn("cannot read the static pods", "error", err)
			}
		}
	})
	return nil
}

// staticFolder remembers each file's pods, so that a file that turns bad stops nothing.
type staticFolder struct {
	*session
	files    map[string][]*corev1.Pod
	problems map[string]string
}

func (f *staticFolder) read(ctx context.Context) error {
	entries, err := os.ReadDir(f.StaticPods)
	if err != nil {
		return err
	}
	files, problems, wanted := map[string][]*corev1.Pod{}, map[string]string{}, map[client.Key]*corev1.Pod{}
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			continue
		}
		if files[name], err = static.Read(filepath.Join(f.StaticPods, name), f.Name); err != nil {
			files[name], problems[name] = f.files[name], err.Error()
		}
		for _, pod := range files[name] {
			if wanted[client.KeyOf(pod)] != nil {
				problems[name] = fmt.Sprintf("%s: an earlier file has the pod %s too", name, pod.Name)
			} else {
				wanted[client.KeyOf(pod)] = pod
			}
		}
		if problem := problems[name]; problem != "" && problem != f.problems[name] {
			f.env.Log.Warn("a static pod's file is not used", "error", problem)
			f.warnOfNode(ctx, "InvalidStaticPod", problem)
		}
	}
	f.files, f.problems = files, problems
	f.setStaticPods(wanted)
	return nil
}

func (s *session) setStaticPods(wanted map[client.Key]*corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for uid, pod := range s.statics {
		if next := wanted[client.KeyOf(pod)]; pod.DeletionTimestamp == nil && (next == nil || next.UID != uid) {
			leaving := *pod
			leaving.DeletionTimestamp = new(metav1.Now())
			s.statics[uid] = &leaving
			s.podLoop.Add(uid)
		}
	}
	s.wantedStatics = wanted
	s.addStaticPods()
}

// addStaticPods starts those whose name no earlier pod still has. The caller holds s.mu.
func (s *session) addStaticPods() {
	waiting := maps.Clone(s.wantedStatics)
	for _, pod := range s.statics {
		delete(waiting, client.KeyOf(pod))
	}
	for key, wanted := range waiting {
		pod := *wanted
		if mirror, exists := s.pods.Get(key); exists && mirrors(mirror, &pod) {
			pod.Status = mirror.Status // what an earlier agent knew
		}
		s.statics[pod.UID] = &pod
		s.podLoop.Add(pod.UID)
	}
}

func mirrors(mirror, pod *corev1.Pod) bool {
	uid, _ := static.Mirrored(mirror)
	return uid == pod.UID
}

// storeStatus records a pod's status: in the cluster, and for a static pod in memory first.
func (s *session) storeStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	if !static.Is(pod) {
		return s.report.PodStatus(ctx, pod, status)
	}
	s.mu.Lock()
	changed := *s.statics[pod.UID]
	changed.Status, s.statics[pod.UID] = status, &changed
	s.mu.Unlock()
	if err := s.mirror(ctx, &changed); err != nil && changed.DeletionTimestamp == nil {
		return fmt.Errorf("the mirror of the static pod %s: %w", pod.Name, err)
	}
	return nil
}

// mirror makes the cluster show a static pod. A mirror that someone deletes comes back.
func (s *session) mirror(ctx context.Context, pod *corev1.Pod) (err error) {
	shown, exists := s.pods.Get(client.KeyOf(pod))
	if exists && (shown.DeletionTimestamp != nil || !mirrors(shown, pod)) {
		if _, isMirror := static.Mirrored(shown); !isMirror || shown.Spec.NodeName != s.Name {
			return errors.New("another pod has its name")
		}
		exists, err = false, s.pods.Delete(ctx, shown, *metav1.NewDeleteOptions(0))
	}
	if node, registered := s.nodes.Get(client.Key{Name: s.Name}); !exists && !registered {
		return err
	} else if !exists && err == nil {
		shown, err = s.pods.Create(ctx, static.Mirror(pod, node))
	}
	if err != nil {
		return err
	}
	status := pod.Status
	status.QOSClass = shown.Status.QOSClass
	return s.report.PodStatus(ctx, shown, status)
}

// forget lets the cluster, or the folder, be rid of a pod of which nothing is left on the node.
func (s *session) forget(ctx context.Context, pod *corev1.Pod) error {
	if !static.Is(pod) {
		return s.report.ReleasePod(ctx, pod)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.statics, pod.UID)
	s.podLoop.Add(pod.UID)
	s.addStaticPods()
	return nil
}

// dropMirror deletes the mirror, if there is one, of a static pod that is no more.
func (s *session) dropMirror(ctx context.Context, key client.Key, uid types.UID) error {
	if shown, exists := s.pods.Get(key); exists {
		if of, isMirror := static.Mirrored(shown); isMirror && of == uid {
			return s.pods.Delete(ctx, shown, *metav1.NewDeleteOptions(0))
		}
	}
	return nil
}
