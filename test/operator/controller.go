package operator

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Finalizer holds a Site until its farewell, a ConfigMap of its name, is written.
const Finalizer = "example.com/farewell"

// Setup adds the controller and its webhooks to a manager.
func Setup(m manager.Manager) error {
	if err := builder.WebhookManagedBy(m, &Site{}).WithDefaulter(defaulter{}).Complete(); err != nil {
		return err
	}
	return builder.ControllerManagedBy(m).For(&Site{}).Owns(&appsv1.Deployment{}).Complete(reconcile.AsReconciler(m.GetClient(), reconciler{m.GetClient()}))
}

type defaulter struct{}

func (defaulter) Default(_ context.Context, site *Site) error {
	site.Spec.Image = cmp.Or(site.Spec.Image, "web:1")
	return nil
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, site *Site) (done reconcile.Result, err error) {
	named := metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name}
	if site.DeletionTimestamp != nil {
		if err := client.IgnoreAlreadyExists(r.Create(ctx, &corev1.ConfigMap{ObjectMeta: named})); err != nil || !controllerutil.RemoveFinalizer(site, Finalizer) {
			return done, err
		}
		return done, r.Update(ctx, site)
	}
	if controllerutil.AddFinalizer(site, Finalizer) {
		return done, r.Update(ctx, site)
	}
	d, labels := &appsv1.Deployment{ObjectMeta: named}, map[string]string{"site": site.Name}
	if _, err := controllerutil.CreateOrUpdate(ctx, r, d, func() error {
		if d.Spec.Selector == nil {
			d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
			d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web"}}
		}
		d.Spec.Replicas, d.Spec.Template.Spec.Containers[0].Image = &site.Spec.Replicas, site.Spec.Image
		return controllerutil.SetControllerReference(site, d, r.Scheme())
	}); err != nil {
		return done, err
	}
	site.Status.Ready = d.Status.ReadyReplicas
	return done, r.Status().Update(ctx, site)
}
