// Package refusal tells the user of an object why a write on its behalf keeps failing.
package refusal

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// The reasons of Events, and of a ReplicaFailure condition.
const (
	FailedCreate = "FailedCreate"
	FailedUpdate = "FailedUpdate"
	FailedDelete = "FailedDelete"
)

// Explain returns err, which may be nil, after recording it as a warning about obj. attempt
// completes "Cannot ...". A lost race is no news, and a namespace that is going takes no Events.
func Explain(ctx context.Context, env *loop.Env, obj client.Object, reason, attempt string, err error) error {
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		env.Record(ctx, obj, loop.Event{Warning: true, Reason: reason, Message: "Cannot " + attempt + ": " + err.Error()})
	}
	return err
}
