package differential

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// switchedOff lists fields that upstream describes, but drops or refuses because their feature is
// off in its release. For these, as for fields that it lacks, upstream is no oracle.
var switchedOff = map[string][]string{
	"apps.v1.DeploymentStatus":                  {"terminatingReplicas"},
	"apps.v1.ReplicaSetStatus":                  {"terminatingReplicas"},
	"apps.v1.RollingUpdateStatefulSetStrategy":  {"maxUnavailable"},
	"autoscaling.v2.HPAScalingRules":            {"tolerance"},
	"coordination.v1.LeaseSpec":                 {"preferredHolder", "strategy"},
	"core.v1.Container":                         {"restartPolicyRules"},
	"core.v1.ContainerStatus":                   {"allocatedResourcesStatus", "stopSignal"},
	"core.v1.EnvVarSource":                      {"fileKeyRef"},
	"core.v1.EphemeralContainer":                {"restartPolicyRules"},
	"core.v1.Lifecycle":                         {"stopSignal"},
	"core.v1.PodSpec":                           {"hostnameOverride"},
	"core.v1.PodStatus":                         {"extendedResourceClaimStatus"},
	"core.v1.Volume":                            {"image"},
	"core.v1.VolumeProjection":                  {"clusterTrustBundle", "podCertificate"},
	"resource.v1.AllocatedDeviceStatus":         {"shareID"},
	"resource.v1.AllocationResult":              {"allocationTimestamp"},
	"resource.v1.Device":                        {"allNodes", "allowMultipleAllocations", "bindingConditions", "bindingFailureConditions", "bindsToNode", "consumesCounters", "nodeName", "nodeSelector", "taints"},
	"resource.v1.DeviceCapacity":                {"requestPolicy"},
	"resource.v1.DeviceClassSpec":               {"extendedResourceName"},
	"resource.v1.DeviceConstraint":              {"distinctAttribute"},
	"resource.v1.DeviceRequestAllocationResult": {"bindingConditions", "bindingFailureConditions", "consumedCapacity", "shareID", "tolerations"},
	"resource.v1.DeviceSubRequest":              {"capacity", "tolerations"},
	"resource.v1.ExactDeviceRequest":            {"capacity", "tolerations"},
	"resource.v1.ResourceSliceSpec":             {"perDeviceNodeSelection", "sharedCounters"},
	"storage.v1.CSIDriverSpec":                  {"nodeAllocatableUpdatePeriodSeconds"},
	"storage.v1.VolumeError":                    {"errorCode"},
}

// Schema is upstream's OpenAPI definitions by name, cut down to the shapes of their fields.
type Schema map[string]*shape

type shape struct {
	Ref        string                    `json:"$ref,omitempty"`
	Type       string                    `json:"type,omitempty"`
	Format     string                    `json:"format,omitempty"`
	Enum       []string                  `json:"enum,omitempty"`
	Items      *shape                    `json:"items,omitempty"`
	Values     *shape                    `json:"additionalProperties,omitempty"`
	Properties map[string]*shape         `json:"properties,omitempty"`
	Kinds      []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind,omitempty"`
}

func parseSchema(openAPIV2 []byte) (Schema, error) {
	var document struct{ Definitions Schema }
	err := json.Unmarshal(openAPIV2, &document)
	return document.Definitions, err
}

// of returns a reference to the definition of a kind, or nil.
func (s Schema) of(gvk schema.GroupVersionKind) *shape {
	for name, definition := range s {
		if slices.Contains(definition.Kinds, gvk) {
			return &shape{Ref: name}
		}
	}
	return nil
}

// resolve follows a reference. The name, such as "core.v1.Container", is empty for other shapes.
func (s Schema) resolve(sh *shape) (name string, resolved *shape) {
	if sh.Ref == "" {
		return "", sh
	}
	full := path.Base(sh.Ref)
	words := strings.Split(full, ".")
	return strings.Join(words[len(words)-3:], "."), s[full]
}

// fields returns the names of the fields for which upstream is an oracle.
func fields(name string, sh *shape) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(sh.Properties)), func(field string) bool {
		return slices.Contains(switchedOff[name], field)
	})
}

// prune removes from a decoded JSON value the fields for which upstream is no oracle.
func (s Schema) prune(value any, sh *shape) {
	if sh == nil {
		return
	}
	name, sh := s.resolve(sh)
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			s.prune(item, sh.Items)
		}
	case map[string]any:
		for key, child := range value {
			switch {
			case sh.Properties == nil:
				s.prune(child, sh.Values)
			case sh.Properties[key] == nil || slices.Contains(switchedOff[name], key):
				delete(value, key)
			default:
				s.prune(child, sh.Properties[key])
			}
		}
	}
}

// collectFields adds every field that sh leads to, as "core.v1.Container.image".
func (s Schema) collectFields(sh *shape, into map[string]bool) {
	if sh == nil {
		return
	}
	name, sh := s.resolve(sh)
	s.collectFields(sh.Items, into)
	s.collectFields(sh.Values, into)
	for _, field := range fields(name, sh) {
		if full := name + "." + field; !into[full] && !isTypeMeta(field, sh) {
			into[full] = true
			s.collectFields(sh.Properties[field], into)
		}
	}
}

func isTypeMeta(field string, parent *shape) bool {
	return len(parent.Kinds) > 0 && (field == "apiVersion" || field == "kind")
}
