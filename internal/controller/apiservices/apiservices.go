// Package apiservices passes an API group's requests on to the server that its APIService names,
// and reports whether that server answers.
package apiservices

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/webhook"
)

// Nothing tells when such a server stops answering, or serves something new, so it is asked.
const (
	probePeriod, failedProbePeriod = 30 * time.Second, 5 * time.Second
	probeTimeout                   = 5 * time.Second
	probers                        = 8
)

var resource = apiregistrationv1.SchemeGroupVersion.WithResource("apiservices")

// Config is what the part works with.
type Config struct {
	Services *webhook.Services
	// Certificate returns the front proxy's client certificate.
	Certificate func() (*tls.Certificate, error)
	// Serve puts a group version into the API, or takes it out if handler is nil.
	Serve func(version schema.GroupVersion, resources []metav1.APIResource, available bool, handler http.Handler)
}

type controller struct {
	Config
	env  *loop.Env
	work *loop.Loop[string]
	// served holds the *backend of each APIService, by name.
	served sync.Map
}

type backend struct {
	spec      apiregistrationv1.APIServiceSpec
	caller    *webhook.Caller
	resources []metav1.APIResource
	// down is why the server is not available.
	down error
}

// Start is a [loop.Start].
func (config Config) Start(ctx context.Context, env *loop.Env) error {
	c := &controller{Config: config, env: env}
	c.work = loop.New(ctx, env, c.sync)
	c.work.Start(ctx, probers)
	if err := env.Client.Watch(ctx, resource, client.Query{}, func(old, cur client.Object) {
		if cur == nil {
			cur = old
		} else if old != nil && check.Same(old.(*apiregistrationv1.APIService).Spec, cur.(*apiregistrationv1.APIService).Spec) {
			return
		}
		c.work.Add(cur.GetName())
	}); err != nil {
		return err
	}
	return client.For[*discoveryv1.EndpointSlice](env.Client).WatchEach(ctx, client.Query{}, func(slice *discoveryv1.EndpointSlice) {
		for _, obj := range env.Client.List(resource, client.Query{}) {
			if s := obj.(*apiregistrationv1.APIService).Spec.Service; s != nil && s.Namespace == slice.Namespace && s.Name == slice.Labels[discoveryv1.LabelServiceName] {
				c.work.Add(obj.GetName())
			}
		}
	})
}

func versionOf(spec apiregistrationv1.APIServiceSpec) schema.GroupVersion {
	return schema.GroupVersion{Group: spec.Group, Version: spec.Version}
}

func (c *controller) sync(ctx context.Context, name string) error {
	obj, _ := c.env.Client.Get(resource, client.Key{Name: name})
	service, exists := obj.(*apiregistrationv1.APIService)
	stored, _ := c.served.Load(name)
	was, _ := stored.(*backend)
	if !exists || service.Spec.Service == nil {
		if c.served.Delete(name); was != nil {
			c.Serve(versionOf(was.spec), nil, false, nil)
		}
		if !exists {
			return nil
		}
		return c.report(ctx, service, apiregistrationv1.ConditionTrue, "Local", "Local APIServices are always available")
	}
	b, reason := c.probe(ctx, service.Spec, was)
	c.served.Store(name, b)
	if was == nil || was.caller != b.caller || (was.down == nil) != (b.down == nil) || !check.Same(was.resources, b.resources) {
		c.Serve(versionOf(b.spec), b.resources, b.down == nil, b)
	}
	if b.down != nil {
		c.work.AddAt(name, c.env.Clock.Now().Add(failedProbePeriod))
		return c.report(ctx, service, apiregistrationv1.ConditionFalse, reason, b.down.Error())
	}
	c.work.AddAt(name, c.env.Clock.Now().Add(probePeriod))
	return c.report(ctx, service, apiregistrationv1.ConditionTrue, "Passed", "all checks passed")
}

// probe asks a server what it serves. If it is down, reason says how, in upstream's word.
func (c *controller) probe(ctx context.Context, spec apiregistrationv1.APIServiceSpec, was *backend) (b *backend, reason string) {
	b, reason = &backend{spec: spec}, "FailedDiscoveryCheck"
	if was != nil && was.caller != nil && check.Same(was.spec, spec) {
		b.caller, b.resources = was.caller, was.resources
	} else if b.caller, b.down = webhook.New(webhook.Target{
		Service:  webhook.Service{Namespace: spec.Service.Namespace, Name: spec.Service.Name, Port: ptr.Deref(spec.Service.Port, 0)},
		CABundle: spec.CABundle, Insecure: spec.InsecureSkipTLSVerify, Certificate: c.Certificate, Header: identify(http.Header{}, prober),
	}, c.Services); b.down != nil {
		return b, reason
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var list metav1.APIResourceList
	text, err := b.caller.Get(ctx, "/apis/"+versionOf(spec).String())
	if b.down = err; err == nil && json.Unmarshal(text, &list) != nil {
		b.down = errors.New("its server's discovery is no APIResourceList")
	} else if err == nil {
		b.resources = list.APIResources
	}
	if failure, ok := errors.AsType[*webhook.Error](err); ok && failure.Cause == webhook.NoEndpoint {
		reason = "MissingEndpoints"
		if _, exists := client.For[*corev1.Service](c.env.Client).Get(client.Key{Namespace: spec.Service.Namespace, Name: spec.Service.Name}); !exists {
			reason = "ServiceNotFound"
		}
	}
	return b, reason
}

func (c *controller) report(ctx context.Context, service *apiregistrationv1.APIService, status apiregistrationv1.ConditionStatus, reason, message string) error {
	next := apiregistrationv1.APIServiceCondition{Type: apiregistrationv1.Available, Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(c.env.Clock.Now())}
	if conditions := service.Status.Conditions; len(conditions) == 1 && conditions[0].Status == status {
		// A message may name a new local port each time.
		if conditions[0].Reason == reason {
			return nil
		}
		next.LastTransitionTime = conditions[0].LastTransitionTime
	}
	service = service.DeepCopy()
	service.Status.Conditions = []apiregistrationv1.APIServiceCondition{next}
	_, err := c.env.Client.Update(ctx, resource, "status", service)
	return err
}
