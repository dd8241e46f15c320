// Package podenv works out what a container is told: its variables, from its spec, ConfigMaps,
// Secrets, Services and the downward API. No error of this package holds a variable's value.
package podenv

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

// Resolver builds the environments of one pod. Its client must be watching Services.
type Resolver struct {
	Client client.Interface
	Downward
}

// Variables returns the environment of c. Its env wins over its envFrom, and that over Services.
func (r Resolver) Variables(ctx context.Context, c *corev1.Container) (map[string]string, error) {
	values := r.serviceVariables()
	for _, source := range c.EnvFrom {
		data, err := r.wholeSource(ctx, source)
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			values[source.Prefix+key] = value
		}
	}
	for _, v := range c.Env {
		if v.ValueFrom == nil {
			values[v.Name] = Expand(v.Value, values)
		} else if value, set, err := r.valueFrom(ctx, c, v.ValueFrom); err != nil {
			return nil, fmt.Errorf("variable %s: %w", v.Name, err)
		} else if set {
			values[v.Name] = value
		}
	}
	for name, value := range values {
		if strings.ContainsRune(value, 0) {
			return nil, fmt.Errorf("variable %s: its value holds a NUL byte, which no environment can", name)
		}
	}
	return values, nil
}

func (r Resolver) serviceVariables() map[string]string {
	values := map[string]string{}
	services := client.For[*corev1.Service](r.Client)
	if api, ok := services.Get(client.Key{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}); ok {
		addServiceVariables(values, api)
	}
	if ptr.Deref(r.Pod.Spec.EnableServiceLinks, true) {
		for _, service := range services.List(client.Query{Namespace: r.Pod.Namespace}) {
			addServiceVariables(values, service)
		}
	}
	return values
}

func (r Resolver) wholeSource(ctx context.Context, source corev1.EnvFromSource) (map[string]string, error) {
	if ref := source.ConfigMapRef; ref != nil {
		return r.configMap(ctx, ref.Name, ref.Optional)
	}
	if ref := source.SecretRef; ref != nil {
		return r.secret(ctx, ref.Name, ref.Optional)
	}
	return nil, nil
}

func (r Resolver) valueFrom(ctx context.Context, c *corev1.Container, from *corev1.EnvVarSource) (value string, set bool, err error) {
	switch {
	case from.FieldRef != nil:
		value, err = r.Field(from.FieldRef.FieldPath)
		return value, true, err
	case from.ResourceFieldRef != nil:
		value, err = r.Resource(from.ResourceFieldRef, c.Name)
		return value, true, err
	case from.ConfigMapKeyRef != nil:
		ref := from.ConfigMapKeyRef
		data, err := r.configMap(ctx, ref.Name, ref.Optional)
		if err != nil {
			return "", false, err
		}
		return pick(data, "ConfigMap", ref.Name, ref.Key, ref.Optional)
	case from.SecretKeyRef != nil:
		ref := from.SecretKeyRef
		data, err := r.secret(ctx, ref.Name, ref.Optional)
		if err != nil {
			return "", false, err
		}
		return pick(data, "Secret", ref.Name, ref.Key, ref.Optional)
	}
	return "", false, errors.New("this node cannot read a variable from a file")
}

func pick(data map[string]string, kind, name, key string, optional *bool) (string, bool, error) {
	value, set := data[key]
	if !set && !ptr.Deref(optional, false) {
		return "", false, fmt.Errorf("%s %q has no key %q", kind, name, key)
	}
	return value, set, nil
}

func (r Resolver) configMap(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	configMap, err := client.For[*corev1.ConfigMap](r.Client).Fetch(ctx, client.Key{Namespace: r.Pod.Namespace, Name: name})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	return configMap.Data, nil
}

func (r Resolver) secret(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	secret, err := client.For[*corev1.Secret](r.Client).Fetch(ctx, client.Key{Namespace: r.Pod.Namespace, Name: name})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	data := make(map[string]string, len(secret.Data))
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, nil
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		return nil
	}
	return err
}
