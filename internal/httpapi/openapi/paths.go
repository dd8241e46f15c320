package openapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/proa-run/proa/internal/kinds"
)

const jsonType = "application/json"

// prefix is the URL path of a group version.
func prefix(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

// pathsOf describes the routes of the kinds and of their subresources.
func pathsOf(described []*kinds.Kind) *spec.Paths {
	paths := map[string]spec.PathItem{}
	for _, k := range described {
		addPaths(paths, k)
	}
	return &spec.Paths{Paths: paths}
}

func addPaths(paths map[string]spec.PathItem, k *kinds.Kind) {
	s := subject{gvk: k.GroupVersionKind(), group: groupTitle(k.GroupVersion), name: k.Kind}
	// A type that has no definition is described as any object.
	if k.Custom != nil {
		s.custom, s.definition, s.listDefinition = true, customName(k, k.Kind), customName(k, k.ListKind())
	} else if namer, ok := k.New().(interface{ OpenAPIModelName() string }); ok {
		s.definition, s.listDefinition = namer.OpenAPIModelName(), namer.OpenAPIModelName()+"List"
	}
	add := func(path string, item spec.PathItemProps) {
		item.Parameters = pathParameters(path)
		paths[path] = spec.PathItem{PathItemProps: item}
	}
	collection := prefix(k.GroupVersion) + "/" + k.Plural
	if k.Namespaced {
		if !k.Question {
			add(collection, spec.PathItemProps{Get: s.within("", "ForAllNamespaces").list()})
		}
		collection = prefix(k.GroupVersion) + "/namespaces/{namespace}/" + k.Plural
		s = s.within("Namespaced", "")
	}
	if k.Question {
		add(collection, spec.PathItemProps{Post: s.create()})
		return
	}
	many := spec.PathItemProps{Get: s.list(), Post: s.create()}
	if slices.Contains(k.Verbs(), "deletecollection") {
		many.Delete = s.deleteCollection()
	}
	add(collection, many)

	object := collection + "/{name}"
	one := s.editable()
	one.Delete = s.delete(k.DeleteReturnsObject)
	add(object, one)
	if k.Status != nil {
		add(object+"/status", s.within("", "Status").editable())
	}
	for _, part := range k.Parts {
		item := s.within("", title(part.Name)).editable()
		if part.UpdateOnly {
			item.Get, item.Patch = nil, nil
		}
		add(object+"/"+part.Name, item)
	}
	if k.Scale != nil {
		scale := s.within("", "Scale")
		scale.gvk, scale.definition = autoscalingv1.SchemeGroupVersion.WithKind("Scale"), autoscalingv1.Scale{}.OpenAPIModelName()
		add(object+"/scale", scale.editable())
	}
}

// subject is what the operations on one path take and return.
type subject struct {
	gvk                        schema.GroupVersionKind
	definition, listDefinition string
	custom                     bool
	// group and name make up operation IDs, such as read+AppsV1+NamespacedDeploymentScale.
	group, name string
}

func (s subject) within(before, after string) subject {
	s.name = before + s.name + after
	return s
}

func schemaOf(definition string) *spec.Schema {
	if definition == "" {
		return &spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{"object"}}}
	}
	return refer(definition)
}

func (s subject) editable() spec.PathItemProps {
	patch := s.operation("patch", "patch", schemaOf(s.definition), body(refer(metav1.Patch{}.OpenAPIModelName())), writeParameters, forceParameter)
	patch.Consumes = []string{
		string(types.JSONPatchType), string(types.MergePatchType), string(types.StrategicMergePatchType), string(types.ApplyYAMLPatchType),
	}
	if s.custom {
		patch.Consumes = []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType)}
	}
	return spec.PathItemProps{
		Get:   s.operation("read", "get", schemaOf(s.definition)),
		Put:   s.operation("replace", "put", schemaOf(s.definition), body(schemaOf(s.definition)), writeParameters),
		Patch: patch,
	}
}

func (s subject) list() *spec.Operation {
	return s.operation("list", "list", schemaOf(s.listDefinition), selectorParameters, listParameters)
}

func (s subject) create() *spec.Operation {
	op := s.operation("create", "post", schemaOf(s.definition), body(schemaOf(s.definition)), writeParameters)
	op.Responses.StatusCodeResponses = answer(http.StatusCreated, schemaOf(s.definition))
	return op
}

func (s subject) delete(returnsObject bool) *spec.Operation {
	result := refer(metav1.Status{}.OpenAPIModelName())
	if returnsObject {
		result = schemaOf(s.definition)
	}
	return s.operation("delete", "delete", result, deleteBody(), deleteParameters)
}

func (s subject) deleteCollection() *spec.Operation {
	return s.within("Collection", "").operation("delete", "deletecollection", schemaOf(s.listDefinition), deleteBody(), deleteParameters, selectorParameters)
}

func (s subject) operation(verb, action string, result *spec.Schema, parameters ...[]spec.Parameter) *spec.Operation {
	encodings := []string{jsonType, "application/yaml", "application/vnd.kubernetes.protobuf"}
	if s.custom {
		encodings = encodings[:2]
	}
	op := &spec.Operation{OperationProps: spec.OperationProps{
		ID:         verb + s.group + s.name,
		Consumes:   encodings,
		Produces:   encodings,
		Parameters: slices.Concat(parameters...),
		Responses:  &spec.Responses{ResponsesProps: spec.ResponsesProps{StatusCodeResponses: answer(http.StatusOK, result)}},
	}}
	op.AddExtension("x-kubernetes-action", action)
	op.AddExtension("x-kubernetes-group-version-kind", map[string]string{"group": s.gvk.Group, "version": s.gvk.Version, "kind": s.gvk.Kind})
	return op
}

func answer(code int, result *spec.Schema) map[int]spec.Response {
	return map[int]spec.Response{code: {ResponseProps: spec.ResponseProps{Description: http.StatusText(code), Schema: result}}}
}

func refer(definition string) *spec.Schema { return spec.RefSchema("#/definitions/" + definition) }

// groupTitle turns rbac.authorization.k8s.io/v1 into RbacAuthorizationV1.
func groupTitle(gv schema.GroupVersion) string {
	var out strings.Builder
	for word := range strings.SplitSeq(cmp.Or(strings.TrimSuffix(gv.Group, ".k8s.io"), "core")+"."+gv.Version, ".") {
		out.WriteString(title(word))
	}
	return out.String()
}

func title(word string) string { return strings.ToUpper(word[:1]) + word[1:] }
