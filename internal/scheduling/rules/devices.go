package rules

import "github.com/proa-run/proa/internal/scheduling/model"

// Devices holds back a pod with resource claims, which would otherwise start without its devices.
func Devices(_ *model.Cluster, p *model.Pod) *Check {
	claims := p.Object.Spec.ResourceClaims
	if len(claims) == 0 {
		return nil
	}
	return Refuse(nil, Reason{Cause: "cannot allocate resource claims",
		Detail: Says("this scheduler allocates no devices for the claim %q; request an extended resource instead", claims[0].Name)})
}
