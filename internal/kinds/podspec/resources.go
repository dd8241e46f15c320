package podspec

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-run/proa/internal/kinds/check"
)

// requirements checks the requests and limits of a container or of a whole pod.
func (v *validator) requirements(at check.Field, r *corev1.ResourceRequirements, validName func(check.Field, corev1.ResourceName) bool) {
	var hugePages, compute bool
	amounts := func(list check.Field, amounts corev1.ResourceList) {
		for name, amount := range amounts {
			validName(list.Key(string(name)), name)
			quantity(list.Key(string(name)), name, amount)
			hugePages = hugePages || check.IsHugePages(name)
			compute = compute || IsCompute(name)
		}
	}
	amounts(at.Child("limits"), r.Limits)
	amounts(at.Child("requests"), r.Requests)
	if hugePages && !compute {
		at.Forbidden("huge pages need a request or a limit of cpu or memory beside them")
	}
	for name, request := range r.Requests {
		switch limit, limited := r.Limits[name]; {
		case !limited && !check.CanOvercommit(name):
			at.Child("limits").Required("%s cannot be overcommitted, so it needs a limit equal to its request", name)
		case !limited || isHuge(request) || isHuge(limit):
		case !check.CanOvercommit(name) && request.Cmp(limit) != 0:
			at.Child("requests").Invalid(text(request), "%s cannot be overcommitted, so its request must equal its limit, %s", name, text(limit))
		case request.Cmp(limit) > 0:
			at.Child("requests").Invalid(text(request), "the request for %s is more than its limit, %s", name, text(limit))
		}
	}
	v.usedClaims(at.Child("claims"), r.Claims)
}

func quantity(at check.Field, name corev1.ResourceName, amount resource.Quantity) {
	if isHuge(amount) {
		at.Invalid(text(amount), "is too large to count with")
		return
	}
	check.ResourceQuantity(at, name, amount)
	if check.IsHugePages(name) && !check.IsWholePages(name, amount) {
		at.Invalid(text(amount), "must be a whole number of the pages that %s names", name)
	}
}

// isHuge reports whether amount has an exponent such as that of 1e999999999. Adding to such an
// amount would write out all its digits.
func isHuge(amount resource.Quantity) bool {
	return !(math.Abs(amount.AsApproximateFloat64()) < math.Inf(1))
}

// text words an amount. Quantity.String would move its receiver to the heap, in every caller.
func text(amount resource.Quantity) string { return amount.String() }

// IsCompute reports whether name is cpu or memory, which decide a pod's quality of service and
// can be resized.
func IsCompute(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory
}

func (v *validator) resizePolicy(at check.Field, policies []corev1.ContainerResizePolicy) {
	seen := check.Seen[corev1.ResourceName]{}
	for item, p := range check.Items(at, policies) {
		seen.Unique(item, p.ResourceName)
		check.RequiredEnum(at, p.ResourceName, corev1.ResourceCPU, corev1.ResourceMemory)
		check.RequiredEnum(at, p.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)
		if v.spec.RestartPolicy == corev1.RestartPolicyNever && p.RestartPolicy != corev1.NotRequired {
			at.Invalid(p.RestartPolicy, "a pod that never restarts can only be resized with NotRequired")
		}
	}
}

// resourceClaims checks the pod's claims on devices.
func (v *validator) resourceClaims(at check.Field) {
	if len(v.spec.ResourceClaims) == 0 {
		return
	}
	v.claims = map[string]bool{}
	for at, claim := range check.Items(at, v.spec.ResourceClaims) {
		repeated := v.claims[claim.Name]
		v.claims[claim.Name] = claim.Name != ""
		if v.pod != nil && IsMirror(v.pod.Annotations) {
			at.Root().Child("").Forbidden("a static pod cannot have resourceClaims")
			continue
		}
		if repeated {
			at.Child("name").Duplicate(claim.Name)
		} else {
			check.RequiredAs(at.Child("name"), claim.Name, check.DNSLabel)
		}
		if (claim.ResourceClaimName == nil) == (claim.ResourceClaimTemplateName == nil) {
			at.Invalid(claim, "needs exactly one of resourceClaimName and resourceClaimTemplateName")
		}
		check.Optional(at.Child("resourceClaimName"), claim.ResourceClaimName, check.DNSSubdomain)
		check.Optional(at.Child("resourceClaimTemplateName"), claim.ResourceClaimTemplateName, check.DNSSubdomain)
	}
}

// usedClaims checks a container's references to the pod's claims. It can use a claim whole, or
// some of the claim's requests, but nothing twice.
func (v *validator) usedClaims(at check.Field, claims []corev1.ResourceClaim) {
	used, touched := map[corev1.ResourceClaim]bool{}, map[string]bool{}
	for at, claim := range check.Items(at, claims) {
		if !check.Required(at, claim.Name) {
			continue
		}
		whole := used[corev1.ResourceClaim{Name: claim.Name}]
		if !whole {
			check.IfSet(at.Child("request"), claim.Request, check.DNSLabel)
		}
		if whole || used[claim] || claim.Request == "" && touched[claim.Name] {
			at.Duplicate(claim)
		}
		used[claim], touched[claim.Name] = true, true
		if !v.claims[claim.Name] {
			at.NotFound(claim.Name)
		}
	}
}
