package usage

import (
	"encoding/json"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/proa-run/proa/internal/client"
)

// Resources describes the API for discovery.
func Resources() metav1.APIResourceList {
	verbs := metav1.Verbs{"get", "list"}
	return metav1.APIResourceList{
		GroupVersion: metrics.SchemeGroupVersion.String(),
		APIResources: []metav1.APIResource{
			{Name: "nodes", Kind: "NodeMetrics", Verbs: verbs},
			{Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: verbs},
		},
	}
}

// Handler serves the paths below /apis/metrics.k8s.io/v1beta1 from source.
func Handler(c client.Interface, source Source) http.Handler {
	root := "/apis/" + metrics.SchemeGroupVersion.String()
	pods := view[*corev1.Pod]{"pods", "PodMetrics", client.For[*corev1.Pod](c),
		func(pod *corev1.Pod) (client.Object, bool) { return podMetrics(source, pod) }}
	nodes := view[*corev1.Node]{"nodes", "NodeMetrics", client.For[*corev1.Node](c),
		func(node *corev1.Node) (client.Object, bool) { return nodeMetrics(source, node) }}
	mux := http.NewServeMux()
	mux.Handle(root+"/nodes", nodes)
	mux.Handle(root+"/nodes/{name}", nodes)
	mux.Handle(root+"/pods", pods)
	mux.Handle(root+"/namespaces/{namespace}/pods", pods)
	mux.Handle(root+"/namespaces/{namespace}/pods/{name}", pods)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, apierrors.NewGenericServerResponse(http.StatusNotFound, r.Method, schema.GroupResource{}, "", "", 0, false))
	})
	return mux
}

func podMetrics(source Source, pod *corev1.Pod) (client.Object, bool) {
	sample, ok := source.Pod(pod)
	m := &metrics.PodMetrics{
		ObjectMeta: objectMeta(pod, sample.Period),
		Timestamp:  metav1.NewTime(sample.Time), Window: metav1.Duration{Duration: sample.Window},
	}
	for _, c := range sample.Containers {
		m.Containers = append(m.Containers, metrics.ContainerMetrics{Name: c.Name, Usage: c.Usage})
	}
	return m, ok
}

func nodeMetrics(source Source, node *corev1.Node) (client.Object, bool) {
	sample, ok := source.Node(node.Name)
	return &metrics.NodeMetrics{
		ObjectMeta: objectMeta(node, sample.Period),
		Timestamp:  metav1.NewTime(sample.Time), Window: metav1.Duration{Duration: sample.Window},
		Usage: sample.Usage,
	}, ok
}

func objectMeta(of client.Object, p Period) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: of.GetNamespace(), Name: of.GetName(), Labels: of.GetLabels(),
		CreationTimestamp: metav1.NewTime(p.Time),
	}
}

// view serves the metrics of the objects of one type.
type view[T client.Object] struct {
	resource, kind string
	objects        client.Typed[T]
	measure        func(T) (client.Object, bool)
}

func (v view[T]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource := metrics.Resource(v.resource)
	switch watch := r.URL.Query().Get("watch"); {
	case r.Method != http.MethodGet:
		refuse(w, apierrors.NewMethodNotSupported(resource, r.Method))
	case watch == "true" || watch == "1":
		refuse(w, apierrors.NewMethodNotSupported(resource, "watch"))
	case r.PathValue("name") == "":
		v.list(w, r)
	default:
		v.get(w, client.Key{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")})
	}
}

func (v view[T]) get(w http.ResponseWriter, key client.Key) {
	if obj, exists := v.objects.Get(key); exists {
		if measured, ok := v.measure(obj); ok {
			measured.GetObjectKind().SetGroupVersionKind(metrics.SchemeGroupVersion.WithKind(v.kind))
			reply(w, http.StatusOK, measured)
			return
		}
	}
	refuse(w, apierrors.NewNotFound(metrics.Resource(v.resource), key.Name))
}

func (v view[T]) list(w http.ResponseWriter, r *http.Request) {
	q, err := parseQuery(r)
	if err != nil {
		refuse(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	items := []client.Object{}
	for _, obj := range v.objects.List(q) {
		if measured, ok := v.measure(obj); ok {
			items = append(items, measured)
		}
	}
	reply(w, http.StatusOK, map[string]any{
		"apiVersion": metrics.SchemeGroupVersion.String(), "kind": v.kind + "List",
		"metadata": metav1.ListMeta{}, "items": items,
	})
}

func parseQuery(r *http.Request) (q client.Query, err error) {
	q.Namespace = r.PathValue("namespace")
	if q.Labels, err = labels.Parse(r.URL.Query().Get("labelSelector")); err != nil {
		return q, fmt.Errorf("labelSelector: %w", err)
	}
	if q.Fields, err = fields.ParseSelector(r.URL.Query().Get("fieldSelector")); err != nil {
		return q, fmt.Errorf("fieldSelector: %w", err)
	}
	for _, term := range q.Fields.Requirements() {
		if term.Field != "metadata.name" && term.Field != "metadata.namespace" {
			return q, fmt.Errorf("fieldSelector: metrics can be selected by metadata.name and metadata.namespace, not by %q", term.Field)
		}
	}
	return q, nil
}

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	reply(w, int(status.Code), status)
}

func reply(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
