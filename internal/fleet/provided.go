package fleet

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/network/catalog"
	"github.com/proa-run/proa/internal/network/ingress"
	"github.com/proa-run/proa/internal/node/localdisk"
)

// The names by which --disable leaves out what comes with real nodes.
const (
	DNS          = "dns"
	Ingress      = "ingress"
	Storage      = "storage"
	Metrics      = "metrics"
	LoadBalancer = "load-balancer"
)

// Includes reports whether a part is switched on.
func (t Terms) Includes(part string) bool { return !slices.Contains(t.Disabled, part) }

// providedAnnotation, followed by a part's name, notes on kube-system that the part's class has been
// made. So one that someone deletes stays away.
const providedAnnotation = "provided.proa.run/"

// Provide is the [loop.Start] that makes the objects of the included parts, and takes back those that
// would mislead while their part is off.
func (f *Fleet) Provide(ctx context.Context, env *loop.Env) error {
	provide := func(ctx context.Context, _ struct{}) error {
		return errors.Join(f.provideDNS(ctx, env.Client), f.provideClasses(ctx, env.Client))
	}
	work := loop.New(ctx, env, provide)
	query := client.Named(catalog.DNS.Name)
	query.Namespace = catalog.DNS.Namespace
	// Pods that start without the Service would lack a name server for life. If it is refused, the
	// cluster must still start, so that someone can mend that.
	if err := provide(ctx, struct{}{}); err != nil {
		env.Log.Warn("will retry", "error", err)
		work.Add(struct{}{})
	}
	work.Start(ctx, 1)
	return client.For[*corev1.Service](env.Client).WatchEach(ctx, query, func(*corev1.Service) { work.Add(struct{}{}) })
}

func (f *Fleet) provideDNS(ctx context.Context, c client.Interface) error {
	services := client.For[*corev1.Service](c)
	have, exists := services.Get(catalog.DNS)
	if exists && !f.Includes(DNS) && have.Labels[catalog.LocalLabel] != "" {
		return services.Delete(ctx, have, metav1.DeleteOptions{})
	}
	if exists || !f.Includes(DNS) {
		return nil
	}
	usual := f.Services.Addr()
	for range 10 {
		usual = usual.Next()
	}
	var err error
	for _, address := range []string{usual.String(), ""} { // an older Service may have the usual one
		if _, err = services.Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: catalog.DNS.Namespace, Name: catalog.DNS.Name, Labels: map[string]string{"k8s-app": "kube-dns", catalog.LocalLabel: "true"}},
			Spec:       corev1.ServiceSpec{ClusterIP: address, Ports: []corev1.ServicePort{{Name: "dns", Protocol: corev1.ProtocolUDP, Port: 53}, {Name: "dns-tcp", Protocol: corev1.ProtocolTCP, Port: 53}}},
		}); !apierrors.IsInvalid(err) {
			break
		}
	}
	return err
}

func (f *Fleet) provideClasses(ctx context.Context, c client.Interface) error {
	storage := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: localdisk.ClassName}, Provisioner: localdisk.Provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	entry := &networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: ingress.ClassName}, Spec: networkingv1.IngressClassSpec{Controller: ingress.Controller}}
	return errors.Join(
		provideClass(ctx, c, Storage, f.Includes(Storage), storage, "storageclass.kubernetes.io/is-default-class"),
		provideClass(ctx, c, Ingress, f.Includes(Ingress), entry, networkingv1.AnnotationIsDefaultIngressClass))
}

// provideClass makes a class the default unless there is one.
func provideClass[T client.Object](ctx context.Context, c client.Interface, part string, included bool, class T, isDefault string) (err error) {
	namespaces, classes := client.For[*corev1.Namespace](c), client.For[T](c)
	system, exists := namespaces.Get(client.Key{Name: metav1.NamespaceSystem})
	if !exists || included == (system.Annotations[providedAnnotation+part] != "") {
		return nil
	}
	switch have, made := classes.Get(client.KeyOf(class)); {
	case included && !made:
		class.SetLabels(map[string]string{providedAnnotation + part: "true"})
		if !slices.ContainsFunc(classes.List(client.Query{}), func(other T) bool { return other.GetAnnotations()[isDefault] == "true" }) {
			class.SetAnnotations(map[string]string{isDefault: "true"})
		}
		_, err = classes.Create(ctx, class)
	case !included && made && have.GetLabels()[providedAnnotation+part] != "":
		err = classes.Delete(ctx, have, metav1.DeleteOptions{})
	}
	if err == nil {
		_, err = namespaces.Edit(ctx, system, "", func(n *corev1.Namespace) {
			if metav1.SetMetaDataAnnotation(&n.ObjectMeta, providedAnnotation+part, "true"); !included {
				delete(n.Annotations, providedAnnotation+part)
			}
		})
	}
	return err
}
