package builtin

import (
	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/apps"
	"github.com/proa-run/proa/internal/kinds/batch"
	"github.com/proa-run/proa/internal/kinds/core"
	"github.com/proa-run/proa/internal/kinds/storage"
)

// workloads lists pods, what makes pods, and what stores their data.
func workloads() []*kinds.Kind {
	return []*kinds.Kind{
		core.Pod(), core.PodTemplate(), core.ReplicationController(), core.PersistentVolume(), core.PersistentVolumeClaim(),
		apps.Deployment(), apps.ReplicaSet(), apps.StatefulSet(), apps.DaemonSet(), apps.ControllerRevision(),
		batch.Job(), batch.CronJob(),
		storage.StorageClass(), storage.VolumeAttributesClass(), storage.VolumeAttachment(),
		storage.CSIDriver(), storage.CSINode(), storage.CSIStorageCapacity(),
	}
}
