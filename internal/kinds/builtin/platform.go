package builtin

import (
	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/admissionregistration"
	"github.com/proa-run/proa/internal/kinds/apiextensions"
	"github.com/proa-run/proa/internal/kinds/apiregistration"
	"github.com/proa-run/proa/internal/kinds/authentication"
	"github.com/proa-run/proa/internal/kinds/authorization"
	"github.com/proa-run/proa/internal/kinds/autoscaling"
	"github.com/proa-run/proa/internal/kinds/certificates"
	"github.com/proa-run/proa/internal/kinds/coordination"
	"github.com/proa-run/proa/internal/kinds/core"
	"github.com/proa-run/proa/internal/kinds/discovery"
	"github.com/proa-run/proa/internal/kinds/events"
	"github.com/proa-run/proa/internal/kinds/flowcontrol"
	"github.com/proa-run/proa/internal/kinds/networking"
	"github.com/proa-run/proa/internal/kinds/node"
	"github.com/proa-run/proa/internal/kinds/policy"
	"github.com/proa-run/proa/internal/kinds/rbac"
	"github.com/proa-run/proa/internal/kinds/resource"
	"github.com/proa-run/proa/internal/kinds/scheduling"
	"github.com/proa-run/proa/internal/kinds/storagemigration"
)

// platform lists what workloads stand on: nodes, networks, configuration, access and policy.
func platform(ranges Ranges) []*kinds.Kind {
	return []*kinds.Kind{
		core.ConfigMap(),
		core.Endpoints(),
		core.Event(),
		core.LimitRange(),
		core.Namespace(),
		core.Node(),
		core.ResourceQuota(),
		core.Secret(),
		core.Service(ranges.ServiceCIDR, ranges.NodePorts),
		core.ServiceAccount(),
		admissionregistration.MutatingAdmissionPolicy(),
		admissionregistration.MutatingAdmissionPolicyBinding(),
		admissionregistration.MutatingWebhookConfiguration(),
		admissionregistration.ValidatingAdmissionPolicy(),
		admissionregistration.ValidatingAdmissionPolicyBinding(),
		admissionregistration.ValidatingWebhookConfiguration(),
		apiregistration.APIService(), apiextensions.CustomResourceDefinition(),
		authentication.SelfSubjectReview(),
		authentication.TokenReview(),
		authorization.LocalSubjectAccessReview(),
		authorization.SelfSubjectAccessReview(),
		authorization.SelfSubjectRulesReview(),
		authorization.SubjectAccessReview(),
		autoscaling.HorizontalPodAutoscaler(),
		autoscaling.HorizontalPodAutoscalerV1(),
		certificates.CertificateSigningRequest(),
		certificates.ClusterTrustBundle(),
		certificates.PodCertificateRequest(),
		coordination.Lease(),
		discovery.EndpointSlice(),
		events.Event(),
		flowcontrol.FlowSchema(),
		flowcontrol.PriorityLevelConfiguration(),
		networking.IPAddress(),
		networking.Ingress(),
		networking.IngressClass(),
		networking.NetworkPolicy(),
		networking.ServiceCIDR(),
		node.RuntimeClass(),
		policy.PodDisruptionBudget(),
		rbac.ClusterRole(),
		rbac.ClusterRoleBinding(),
		rbac.Role(),
		rbac.RoleBinding(),
		resource.DeviceClass(),
		resource.DeviceTaintRule(),
		resource.ResourceClaim(),
		resource.ResourceClaimTemplate(),
		resource.ResourceSlice(),
		scheduling.PriorityClass(),
		storagemigration.StorageVersionMigration(),
	}
}
