package profile

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

// builtIn returns upstream's default plugins, with its weights. Cheap filters come first.
func (p *Profile) builtIn(args *arguments) []plugin {
	fit, allocation := p.fit(args)
	nodes, spread, pods := nodeAffinity(args), spread(args), podAffinity(args)
	p.readOthers(args)
	return []plugin{
		{name: "SchedulingGates", points: []string{"preEnqueue"}},
		{name: prioritySort, points: []string{"queueSort"}},
		{name: "NodeUnschedulable", filter: rules.Cordon},
		{name: "NodeName", filter: rules.NodeName},
		{name: "TaintToleration", filter: rules.Taints, score: rules.SoftTaints, weight: 3},
		{name: "NodeAffinity", filter: nodes.Filter, score: nodes.Score, weight: 2},
		{name: "NodePorts", filter: rules.Ports},
		{name: "NodeResourcesFit", filter: fit.Filter, score: allocation.Score, weight: 1},
		{name: "VolumeRestrictions", filter: rules.VolumeRestrictions},
		{name: "NodeVolumeLimits", filter: rules.VolumeLimits},
		{name: "VolumeBinding", filter: rules.VolumeBinding, points: []string{"reserve", "preBind", "preScore", "score"}},
		{name: "VolumeZone", filter: rules.VolumeZone},
		{name: "PodTopologySpread", filter: spread.Filter, score: spread.Score, weight: 2},
		{name: "InterPodAffinity", filter: pods.Filter, score: pods.Score, weight: 2},
		{name: "DynamicResources", filter: rules.Devices, points: []string{"preEnqueue", "postFilter", "reserve", "preBind"}},
		{name: "DefaultPreemption", points: []string{"preEnqueue", "postFilter"}},
		{name: "NodeResourcesBalancedAllocation", score: balance(args).Score, weight: 1},
		{name: "ImageLocality", score: rules.Images, weight: 1},
		{name: "DefaultBinder", points: []string{"bind"}},
	}
}

func (p *Profile) fit(args *arguments) (*rules.Fit, *rules.Allocation) {
	at, given := read[configv1.NodeResourcesFitArgs](args, "NodeResourcesFit")
	fit := &rules.Fit{Ignored: given.IgnoredResources, IgnoredGroups: given.IgnoredResourceGroups}
	for at, name := range check.Items(at.Child("ignoredResources"), fit.Ignored) {
		check.QualifiedName(at, name)
	}
	for at, group := range check.Items(at.Child("ignoredResourceGroups"), fit.IgnoredGroups) {
		if check.QualifiedName(at, group) && strings.Contains(group, "/") {
			at.Invalid(group, "a group is what comes before a resource's slash")
		}
	}
	for _, e := range p.Extenders {
		for _, resource := range e.ManagedResources {
			if resource.IgnoredByScheduler {
				fit.Ignored = append(fit.Ignored, resource.Name)
			}
		}
	}

	at, strategy := at.Child("scoringStrategy"), ptr.Deref(given.ScoringStrategy, configv1.ScoringStrategy{})
	allocation := &rules.Allocation{Strategy: cmp.Or(strategy.Type, configv1.LeastAllocated), Resources: scored(at, strategy.Resources, 100)}
	check.Enum(at.Child("type"), allocation.Strategy, configv1.LeastAllocated, configv1.MostAllocated, configv1.RequestedToCapacityRatio)
	at = at.Child("requestedToCapacityRatio", "shape")
	if allocation.Curve = ptr.Deref(strategy.RequestedToCapacityRatio, configv1.RequestedToCapacityRatioParam{}).Shape; allocation.Strategy == configv1.RequestedToCapacityRatio {
		check.NotEmpty(at, allocation.Curve)
	}
	least := int32(0)
	for at, point := range check.Items(at, allocation.Curve) {
		check.Range(at.Child("utilization"), point.Utilization, least, 100)
		check.Range(at.Child("score"), point.Score, 0, 10)
		least = point.Utilization + 1
	}
	return fit, allocation
}

func balance(args *arguments) *rules.Balance {
	at, given := read[configv1.NodeResourcesBalancedAllocationArgs](args, "NodeResourcesBalancedAllocation")
	return &rules.Balance{Resources: scored(at, given.Resources, 1)}
}

func scored(at check.Field, given []configv1.ResourceSpec, heaviest int64) (specs []configv1.ResourceSpec) {
	if len(given) == 0 {
		given = []configv1.ResourceSpec{{Name: string(corev1.ResourceCPU)}, {Name: string(corev1.ResourceMemory)}}
	}
	for at, spec := range check.Items(at.Child("resources"), given) {
		spec.Weight = cmp.Or(spec.Weight, 1)
		check.Range(at.Child("weight"), spec.Weight, 1, heaviest)
		if check.Required(at.Child("name"), spec.Name) && slices.ContainsFunc(specs, func(s configv1.ResourceSpec) bool { return s.Name == spec.Name }) {
			at.Child("name").Duplicate(spec.Name)
		}
		specs = append(specs, spec)
	}
	return specs
}

func nodeAffinity(args *arguments) *rules.NodeAffinity {
	at, given := read[configv1.NodeAffinityArgs](args, "NodeAffinity")
	at, added := at.Child("addedAffinity"), ptr.Deref(given.AddedAffinity, corev1.NodeAffinity{})
	if required := added.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		check.NodeSelector(at.Child("requiredDuringSchedulingIgnoredDuringExecution"), required)
	}
	for at, term := range check.Items(at.Child("preferredDuringSchedulingIgnoredDuringExecution"), added.PreferredDuringSchedulingIgnoredDuringExecution) {
		check.Range(at.Child("weight"), term.Weight, 1, 100)
		check.NodeSelectorTerm(at.Child("preference"), term.Preference)
	}
	return &rules.NodeAffinity{Added: added}
}

func podAffinity(args *arguments) *rules.PodAffinity {
	at, given := read[configv1.InterPodAffinityArgs](args, "InterPodAffinity")
	rule := &rules.PodAffinity{HardWeight: ptr.Deref(given.HardPodAffinityWeight, 1), IgnoreOthers: given.IgnorePreferredTermsOfExistingPods}
	check.Range(at.Child("hardPodAffinityWeight"), rule.HardWeight, 0, 100)
	return rule
}

func spread(args *arguments) *rules.Spread {
	at, given := read[configv1.PodTopologySpreadArgs](args, "PodTopologySpread")
	defaulting := cmp.Or(given.DefaultingType, configv1.SystemDefaulting)
	check.Enum(at.Child("defaultingType"), defaulting, configv1.SystemDefaulting, configv1.ListDefaulting)
	if defaulting == configv1.SystemDefaulting {
		check.Absent(at.Child("defaultConstraints"), len(given.DefaultConstraints) > 0, "they need defaultingType: List")
		return &rules.Spread{Lenient: true, Defaults: []corev1.TopologySpreadConstraint{
			{TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, MaxSkew: 3},
			{TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.ScheduleAnyway, MaxSkew: 5},
		}}
	}
	for at, constraint := range check.Items(at.Child("defaultConstraints"), given.DefaultConstraints) {
		check.Positive(at.Child("maxSkew"), constraint.MaxSkew)
		check.RequiredAs(at.Child("topologyKey"), constraint.TopologyKey, check.QualifiedName)
		check.RequiredEnum(at.Child("whenUnsatisfiable"), constraint.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
		check.Absent(at.Child("labelSelector"), constraint.LabelSelector != nil, "a pod's Services and controller give the selector")
	}
	return &rules.Spread{Defaults: given.DefaultConstraints}
}

// decisionLogArgs is the one entry of pluginConfig that upstream lacks.
type decisionLogArgs struct {
	metav1.TypeMeta `json:",inline"`
	PodSelector     *metav1.LabelSelector `json:"podSelector"`
	NodeSelector    *metav1.LabelSelector `json:"nodeSelector"`
}

// readOthers reads the arguments that make no rule.
func (p *Profile) readOthers(args *arguments) {
	at, volumes := read[configv1.VolumeBindingArgs](args, "VolumeBinding")
	seconds := ptr.Deref(volumes.BindTimeoutSeconds, 600)
	check.Range(at.Child("bindTimeoutSeconds"), seconds, 0, 1<<30)
	p.VolumeTimeout = time.Duration(seconds) * time.Second

	at, preemption := read[configv1.DefaultPreemptionArgs](args, "DefaultPreemption")
	check.Range(at.Child("minCandidateNodesPercentage"), ptr.Deref(preemption.MinCandidateNodesPercentage, 0), 0, 100)
	check.NonNegative(at.Child("minCandidateNodesAbsolute"), ptr.Deref(preemption.MinCandidateNodesAbsolute, 0))
	read[configv1.DynamicResourcesArgs](args, "DynamicResources")

	if _, wanted := args.index["DecisionLog"]; wanted {
		at, log := read[decisionLogArgs](args, "DecisionLog")
		check.LabelSelector(at.Child("podSelector"), log.PodSelector)
		check.LabelSelector(at.Child("nodeSelector"), log.NodeSelector)
		all := &metav1.LabelSelector{}
		p.LoggedPods, p.LoggedNodes = model.Selector(cmp.Or(log.PodSelector, all)), model.Selector(cmp.Or(log.NodeSelector, all))
	}
}
