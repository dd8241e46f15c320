// Package coordination holds the kinds of the coordination.k8s.io group.
package coordination

import (
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// Lease is a lock that lapses unless it is renewed: a leader's, or a node's heartbeat.
func Lease() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: coordinationv1.SchemeGroupVersion, Kind: "Lease", Plural: "leases", Namespaced: true,
	}, kinds.Rules[*coordinationv1.Lease]{
		Traits: kinds.Traits{CreateOnUpdate: true, UpdateNeedsVersion: true, AnyFinalizer: true},
		Prepare: func(l, _ *coordinationv1.Lease) {
			// Coordinated leader election is off by default upstream.
			l.Spec.Strategy, l.Spec.PreferredHolder = nil, nil
		},
		Validate: check.Rule(func(root check.Field, l, _ *coordinationv1.Lease) {
			spec := root.Child("spec")
			check.Optional(spec.Child("leaseDurationSeconds"), l.Spec.LeaseDurationSeconds, check.Positive)
			check.Optional(spec.Child("leaseTransitions"), l.Spec.LeaseTransitions, check.NonNegative)
		}),
		Columns: cell.Named(kinds.Text("Holder", "Who holds the lease.", func(l *coordinationv1.Lease) string {
			return cell.Or(l.Spec.HolderIdentity, "")
		})),
	})
}
