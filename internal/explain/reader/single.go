package reader

import (
	"bufio"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/client/remote"
	"github.com/proa-run/proa/internal/screen"
)

// Get reads one object now.
func (r *Reader) Get(ctx context.Context, resource client.Resource, key client.Key) (client.Object, error) {
	switch {
	case onlyMetadata(resource):
		obj, err := r.metadata.Resource(resource).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return withoutContent(resource, obj), nil
	case remote.IsBuiltIn(resource):
		return r.typed.Fetch(ctx, resource, key)
	}
	return r.dynamic.Resource(resource).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
}

// Keys returns those of a Secret or a ConfigMap. Their values go no further.
func (r *Reader) Keys(ctx context.Context, resource client.Resource, key client.Key) (keys []string, err error) {
	obj, err := r.typed.Fetch(ctx, resource, key)
	switch obj := obj.(type) {
	case *corev1.Secret:
		keys = slices.Collect(maps.Keys(obj.Data))
	case *corev1.ConfigMap:
		keys = slices.AppendSeq(slices.Collect(maps.Keys(obj.Data)), maps.Keys(obj.BinaryData))
	}
	slices.Sort(keys)
	return keys, err
}

// Sample lists one object of a custom resource, which makes the server convert it. It reports whether there was one.
func (r *Reader) Sample(ctx context.Context, resource client.Resource) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	list, err := r.dynamic.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	return err == nil && len(list.Items) > 0, err
}

// A log is read up to mostLogBytes, and each line up to longestLine characters.
const mostLogBytes, longestLine = 1 << 20, 1000

// Log returns the last lines of a container, or of its run before this one.
func (r *Reader) Log(ctx context.Context, pod client.Key, container string, previous bool, last int64) (lines []string, err error) {
	options := &corev1.PodLogOptions{Container: container, Previous: previous, TailLines: &last, LimitBytes: new(int64(mostLogBytes))}
	stream, err := r.core.Pods(pod.Namespace).GetLogs(pod.Name, options).MaxRetries(0).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	text := bufio.NewScanner(stream)
	for text.Buffer(nil, 2*mostLogBytes); text.Scan() && int64(len(lines)) < last; {
		lines = append(lines, screen.Cut(text.Text(), longestLine))
	}
	return lines, text.Err()
}

// LastSeen returns when an Event last happened, in whichever field its writer put that.
func LastSeen(event *corev1.Event) time.Time {
	times := []time.Time{event.CreationTimestamp.Time, event.LastTimestamp.Time, event.EventTime.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
