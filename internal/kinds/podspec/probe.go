package podspec

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-run/proa/internal/kinds/check"
)

func (v *validator) hooksAndProbes(at check.Field, c *corev1.Container) {
	if l := c.Lifecycle; l != nil {
		v.hook(at.Child("lifecycle", "postStart"), l.PostStart)
		v.hook(at.Child("lifecycle", "preStop"), l.PreStop)
	}
	killingProbe(at.Child("livenessProbe"), c.LivenessProbe)
	killingProbe(at.Child("startupProbe"), c.StartupProbe)
	if p := c.ReadinessProbe; p != nil {
		probe(at.Child("readinessProbe"), p)
		if grace := p.TerminationGracePeriodSeconds; grace != nil {
			at.Child("readinessProbe", "terminationGracePeriodSeconds").Invalid(*grace, "a readiness probe never stops its container")
		}
	}
}

func forbidHooksAndProbes(at check.Field, c *corev1.Container, reason string) {
	check.Unset(at, reason, []check.Setting{
		{Name: "lifecycle", Set: c.Lifecycle != nil},
		{Name: "livenessProbe", Set: c.LivenessProbe != nil},
		{Name: "readinessProbe", Set: c.ReadinessProbe != nil},
		{Name: "startupProbe", Set: c.StartupProbe != nil},
	})
}

// killingProbe checks a probe whose failure stops the container.
func killingProbe(at check.Field, p *corev1.Probe) {
	if p == nil {
		return
	}
	probe(at, p)
	if p.SuccessThreshold != 1 {
		at.Child("successThreshold").Invalid(p.SuccessThreshold, "only a readiness probe can ask for other than 1 success")
	}
}

func probe(at check.Field, p *corev1.Probe) {
	u := &check.Union{At: at, Of: "action"}
	check.Member(u, "exec", p.Exec, execAction)
	check.Member(u, "httpGet", p.HTTPGet, httpAction)
	check.Member(u, "tcpSocket", p.TCPSocket, tcpAction)
	check.Member(u, "grpc", p.GRPC, grpcAction)
	u.Done()
	check.NonNegative(at.Child("initialDelaySeconds"), p.InitialDelaySeconds)
	check.NonNegative(at.Child("timeoutSeconds"), p.TimeoutSeconds)
	check.NonNegative(at.Child("periodSeconds"), p.PeriodSeconds)
	check.NonNegative(at.Child("successThreshold"), p.SuccessThreshold)
	check.NonNegative(at.Child("failureThreshold"), p.FailureThreshold)
	check.Optional(at.Child("terminationGracePeriodSeconds"), p.TerminationGracePeriodSeconds, check.Positive)
}

func (v *validator) hook(at check.Field, h *corev1.LifecycleHandler) {
	if h == nil {
		return
	}
	u := &check.Union{At: at, Of: "action"}
	check.Member(u, "exec", h.Exec, execAction)
	check.Member(u, "httpGet", h.HTTPGet, httpAction)
	check.Member(u, "tcpSocket", h.TCPSocket, tcpAction)
	check.Member(u, "sleep", h.Sleep, v.sleepAction)
	u.Done()
}

func execAction(at check.Field, a *corev1.ExecAction) { check.NotEmpty(at.Child("command"), a.Command) }

func tcpAction(at check.Field, a *corev1.TCPSocketAction) { check.PortOrName(at.Child("port"), a.Port) }

func grpcAction(at check.Field, a *corev1.GRPCAction) { check.Port(at.Child("port"), a.Port) }

func httpAction(at check.Field, a *corev1.HTTPGetAction) {
	check.PortOrName(at.Child("port"), a.Port)
	check.Enum(at.Child("scheme"), a.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
	for _, header := range a.HTTPHeaders {
		at.Child("httpHeaders").Problems(header.Name, validation.IsHTTPHeaderName(header.Name))
	}
}

func (v *validator) sleepAction(at check.Field, a *corev1.SleepAction) {
	if grace := v.spec.TerminationGracePeriodSeconds; grace != nil && (a.Seconds < 0 || a.Seconds > *grace) {
		at.Invalid(a.Seconds, "seconds must be from 0 to the pod's terminationGracePeriodSeconds, which is %d", *grace)
	}
}
