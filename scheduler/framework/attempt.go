package framework

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// Attempt is one try at scheduling one pod.
type Attempt struct {
	// Pod is shared, and must not be changed.
	Pod *corev1.Pod
	// State carries plugins' values from one point of the attempt to a later one. As with a
	// context, a key should be of a type of the plugin's own.
	State sync.Map
}

// Rejection is the error with which a plugin says that the pod cannot go to a node, or anywhere.
type Rejection struct {
	Reason string
}

func (r *Rejection) Error() string { return r.Reason }

// Reject returns a [Rejection]. The pod waits for a node to change, for a pod to leave, for
// [Setup.Retry], or for a minute. After Reserve or Permit it waits only for its backoff.
func Reject(format string, args ...any) error {
	return &Rejection{Reason: fmt.Sprintf(format, args...)}
}
