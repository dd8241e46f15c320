package dashboard

import (
	"context"
	"net/url"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/explain/diagnose"
)

func workloadResources() []client.Resource {
	apps, batch := appsv1.SchemeGroupVersion.WithResource, batchv1.SchemeGroupVersion.WithResource
	return []client.Resource{apps("deployments"), apps("statefulsets"), apps("daemonsets"), batch("jobs"), batch("cronjobs")}
}

type workloadRow struct {
	diagnose.Ref
	Health health `json:"health"`
	Status string `json:"status"`
	Wanted int32  `json:"wanted"`
	Ready  int32  `json:"ready"`
	// Old is the pods of an earlier template, and Updated those of the present one.
	Old     int32 `json:"old"`
	Updated int32 `json:"updated"`
}

func (w workloadRow) words() string {
	return w.Kind + " " + w.Namespace + "/" + w.Name + " " + w.Status
}
func (w workloadRow) unwell() bool { return w.Health.unwell() }

func rowOfWorkload(obj client.Object) workloadRow {
	row := workloadRow{Ref: diagnose.RefOf(obj), Health: well, Status: "Ready"}
	rolling := func(wanted, present, ready, updated int32) {
		switch row.Wanted, row.Ready, row.Updated, row.Old = wanted, ready, updated, max(present-updated, 0); {
		case row.Old > 0:
			row.Health, row.Status = waiting, "Rolling out"
		case ready == 0 && wanted > 0:
			row.Health, row.Status = unwell, "Unavailable"
		case ready < wanted:
			row.Health, row.Status = waiting, "Partly ready"
		}
	}
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		rolling(ptr.Deref(obj.Spec.Replicas, 1), obj.Status.Replicas, obj.Status.ReadyReplicas, obj.Status.UpdatedReplicas)
	case *appsv1.StatefulSet:
		rolling(ptr.Deref(obj.Spec.Replicas, 1), obj.Status.Replicas, obj.Status.ReadyReplicas, obj.Status.UpdatedReplicas)
	case *appsv1.DaemonSet:
		rolling(obj.Status.DesiredNumberScheduled, obj.Status.CurrentNumberScheduled, obj.Status.NumberReady, obj.Status.UpdatedNumberScheduled)
	case *batchv1.Job:
		row.Wanted, row.Ready, row.Updated, row.Status = ptr.Deref(obj.Spec.Completions, 1), obj.Status.Succeeded, obj.Status.Succeeded+obj.Status.Active, "Running"
		if ptr.Deref(obj.Status.Ready, 0) == 0 {
			row.Health, row.Status = waiting, "Waiting"
		}
		for _, c := range obj.Status.Conditions {
			if ended := map[batchv1.JobConditionType]health{batchv1.JobComplete: done, batchv1.JobFailed: unwell, batchv1.JobSuspended: done}[c.Type]; ended != "" && c.Status == corev1.ConditionTrue {
				row.Health, row.Status = ended, string(c.Type)
			}
		}
	case *batchv1.CronJob:
		if row.Status = obj.Spec.Schedule; ptr.Deref(obj.Spec.Suspend, false) {
			row.Health, row.Status = done, "Suspended"
		}
	}
	return row
}

func (s *Server) workloadRows(ctx context.Context, left *unread) (rows []workloadRow) {
	s.reader.Prepare(s.Namespace, workloadResources()...)
	for _, r := range workloadResources() {
		for _, obj := range s.list(ctx, r, true, left) {
			rows = append(rows, rowOfWorkload(obj))
		}
	}
	return rows
}

func (s *Server) workloads(ctx context.Context, query url.Values) (any, error) {
	var left unread
	rows := s.workloadRows(ctx, &left)
	return tabulate(rows, query, left), nil
}
