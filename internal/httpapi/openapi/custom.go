package openapi

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/proa-run/proa/internal/kinds"
)

const kindsExtension = "x-kubernetes-group-version-kind"

// customName names the definition of a custom kind or of its list, as in com.example.v1.Widget.
func customName(k *kinds.Kind, kind string) string {
	labels := strings.Split(k.GroupVersion.Group, ".")
	slices.Reverse(labels)
	return strings.Join(append(labels, k.GroupVersion.Version, kind), ".")
}

// customDefinitions describes the custom kinds among some, and their lists.
func customDefinitions(described []*kinds.Kind, v2 bool) (spec.Definitions, error) {
	definitions := spec.Definitions{}
	for _, k := range described {
		if k.Custom == nil {
			continue
		}
		object, err := k.Custom.Schema(v2)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", k.GroupVersionKind(), err)
		}
		for kind, s := range map[string]*spec.Schema{k.Kind: object, k.ListKind(): listOf(k)} {
			s.AddExtension(kindsExtension, []map[string]string{{"group": k.GroupVersion.Group, "version": k.GroupVersion.Version, "kind": kind}})
			definitions[customName(k, kind)] = *s
		}
	}
	return definitions, nil
}

func listOf(k *kinds.Kind) *spec.Schema {
	docs := metav1.TypeMeta{}.SwaggerDoc()
	return new(spec.Schema).Typed("object", "").WithRequired("items").
		WithDescription(fmt.Sprintf("%s is a list of %s", k.ListKind(), k.Kind)).
		SetProperty("apiVersion", *spec.StringProperty().WithDescription(docs["apiVersion"])).
		SetProperty("kind", *spec.StringProperty().WithDescription(docs["kind"])).
		SetProperty("metadata", *refer(metav1.ListMeta{}.OpenAPIModelName())).
		SetProperty("items", *spec.ArrayProperty(refer(customName(k, k.Kind))))
}
