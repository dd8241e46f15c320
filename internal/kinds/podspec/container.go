package podspec

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// containers checks all three lists, which share one space of names.
func (v *validator) containers(spec check.Field) {
	names := check.Seen[string]{}
	check.NotEmpty(spec.Child("containers"), v.spec.Containers)
	for at, c := range check.Pointers(spec.Child("containers"), v.spec.Containers) {
		v.container(at, c)
		names.Unique(at.Child("name"), c.Name)
		v.hooksAndProbes(at, c)
		restartRules(at, c)
	}
	hostPorts(spec.Child("containers"), v.spec.Containers)

	for i := range v.spec.InitContainers {
		at, c := spec.Child("initContainers").Index(i), &v.spec.InitContainers[i]
		v.initContainer(at, c)
		if c.Name != "" || names[""] {
			names.Unique(at.Child("name"), c.Name)
		}
		// Init containers run one at a time, so each is checked alone, and reported as the first.
		hostPorts(spec.Child("initContainers"), v.spec.InitContainers[i:i+1])
	}

	for at, c := range check.Pointers(spec.Child("ephemeralContainers"), v.spec.EphemeralContainers) {
		if c.TargetContainerName != "" && !names[c.TargetContainerName] {
			at.Child("targetContainerName").NotFound(c.TargetContainerName)
		}
	}
	for at, c := range check.Pointers(spec.Child("ephemeralContainers"), v.spec.EphemeralContainers) {
		v.ephemeralContainer(at, (*corev1.Container)(&c.EphemeralContainerCommon))
		names.Unique(at.Child("name"), c.Name)
	}
}

// container checks what holds for every sort of container.
func (v *validator) container(at check.Field, c *corev1.Container) {
	check.RequiredAs(at.Child("name"), c.Name, check.DNSLabel)
	check.Required(at.Child("image"), c.Image)
	// Tools put a space in a template's image, for a trigger to replace.
	if v.pod != nil {
		trimmedImage(at, c)
	}
	volume.PullPolicy(at.Child("imagePullPolicy"), c.ImagePullPolicy)
	check.RequiredEnum(at.Child("terminationMessagePolicy"), c.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	ports(at.Child("ports"), c.Ports)
	v.env(at.Child("env"), c.Env)
	envFrom(at.Child("envFrom"), c.EnvFrom)
	v.mountsAndDevices(at, c)
	v.requirements(at.Child("resources"), &c.Resources, check.ContainerResourceName)
	v.resizePolicy(at.Child("resizePolicy"), c.ResizePolicy)
	v.containerSecurity(at.Child("securityContext"), c.SecurityContext)
}

func trimmedImage(at check.Field, c *corev1.Container) {
	if strings.TrimSpace(c.Image) != c.Image {
		at.Child("image").Invalid(c.Image, "cannot start or end with white space")
	}
}

func (v *validator) initContainer(at check.Field, c *corev1.Container) {
	v.container(at, c)
	restartRules(at, c)
	if IsSidecar(c) {
		v.hooksAndProbes(at, c)
	} else {
		forbidHooksAndProbes(at, c, "an init container takes this only as a sidecar, with restartPolicy: Always")
	}
}

func (v *validator) ephemeralContainer(at check.Field, c *corev1.Container) {
	const reason = "an ephemeral container does not take this"
	v.container(at, c)
	if v.pod == nil {
		trimmedImage(at, c)
	}
	forbidHooksAndProbes(at, c, reason)
	check.Unset(at, reason, []check.Setting{
		{Name: "ports", Set: c.Ports != nil},
		{Name: "resources", Set: !reflect.ValueOf(c.Resources).IsZero()},
		{Name: "resizePolicy", Set: c.ResizePolicy != nil},
		{Name: "restartPolicy", Set: c.RestartPolicy != nil},
		{Name: "restartPolicyRules", Set: c.RestartPolicyRules != nil},
	})
	for at, mount := range check.Pointers(at.Child("volumeMounts"), c.VolumeMounts) {
		check.Unset(at, reason, []check.Setting{
			{Name: "subPath", Set: mount.SubPath != ""},
			{Name: "subPathExpr", Set: mount.SubPathExpr != ""},
		})
	}
}

func restartRules(container check.Field, c *corev1.Container) {
	check.OptionalEnum(container.Child("restartPolicy"), c.RestartPolicy,
		corev1.ContainerRestartPolicyAlways, corev1.ContainerRestartPolicyNever, corev1.ContainerRestartPolicyOnFailure)
	if len(c.RestartPolicyRules) > 0 && c.RestartPolicy == nil {
		container.Child("restartPolicy").Required("restartPolicyRules need a policy for when none of them matches")
	}
	check.MaxItems(container.Child("restartPolicyRules"), c.RestartPolicyRules, 20)
	for at, rule := range check.Items(container.Child("restartPolicyRules"), c.RestartPolicyRules) {
		check.Enum(at.Child("action"), rule.Action,
			corev1.ContainerRestartRuleActionRestart, corev1.ContainerRestartRuleActionRestartAllContainers)
		if at := at.Child("exitCodes"); check.Required(at, rule.ExitCodes) {
			check.Enum(at.Child("operator"), rule.ExitCodes.Operator,
				corev1.ContainerRestartRuleOnExitCodesOpIn, corev1.ContainerRestartRuleOnExitCodesOpNotIn)
			check.MaxItems(at.Child("values"), rule.ExitCodes.Values, 255)
		}
	}
}
