package diagnose

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

// hook is an admission webhook of either sort.
type hook struct {
	name string
	// of is its configuration.
	of      client.Object
	service *admissionv1.ServiceReference
}

func hooksOf(obj client.Object) (hooks []hook) {
	add := func(name string, to admissionv1.WebhookClientConfig) {
		hooks = append(hooks, hook{name, obj, to.Service})
	}
	switch obj := obj.(type) {
	case *admissionv1.ValidatingWebhookConfiguration:
		for _, h := range obj.Webhooks {
			add(h.Name, h.ClientConfig)
		}
	case *admissionv1.MutatingWebhookConfiguration:
		for _, h := range obj.Webhooks {
			add(h.Name, h.ClientConfig)
		}
	}
	return hooks
}

func (e *exam) hookNamed(name string) *hook {
	for _, r := range []client.Resource{resourceOf[*admissionv1.MutatingWebhookConfiguration](), resourceOf[*admissionv1.ValidatingWebhookConfiguration]()} {
		for _, configuration := range e.index(r, "").all {
			for _, h := range hooksOf(configuration) {
				if h.name == name {
					return &h
				}
			}
		}
	}
	return nil
}

// configurationOf names what holds a webhook, or else the object that suffers from it.
func (e *exam) configurationOf(name string, otherwise client.Object) Ref {
	if h := e.hookNamed(name); h != nil {
		return RefOf(h.of)
	}
	return RefOf(otherwise)
}

// deadWebhook explains one that gave no answer, and goes on to why it did not.
func (e *exam) deadWebhook(owner client.Object, name, said string) []*Cause {
	c := fault("Webhook", e.configurationOf(name, owner), "stops writes, as the webhook %s does not answer", name).quoting(said).
		then("Bring the webhook back. If it is gone for good, delete its configuration; if its own pods are what it stops, exempt their namespace.")
	if h := e.hookNamed(name); h != nil && h.service != nil {
		return append(alone(c), e.behind(h.service.Namespace, h.service.Name, ptr.Deref(h.service.Port, 443))...)
	}
	return alone(c)
}

func (e *exam) webhooks(configuration client.Object) verdict {
	v := verdict{state: "has no webhook whose Service is down"}
	for _, h := range hooksOf(configuration) {
		if h.service != nil {
			v.causes = append(v.causes, e.behind(h.service.Namespace, h.service.Name, ptr.Deref(h.service.Port, 443))...)
		}
	}
	if v.causes != nil {
		v.state = "has a webhook that cannot be reached"
	}
	return v
}
