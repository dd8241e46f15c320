apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bound, namespace: seeds}
spec:
  accessModes: [ReadWriteOnce]
  volumeMode: Filesystem
  volumeName: csi
  storageClassName: usual
  volumeAttributesClassName: fast
  selector: {matchLabels: {disk: fast}}
  resources: {requests: {storage: 2Gi}, limits: {storage: 4Gi}}
status:
  phase: Bound
  accessModes: [ReadWriteOnce]
  capacity: {storage: 2Gi}
  allocatedResources: {storage: 2Gi}
  allocatedResourceStatuses: {storage: NodeResizePending}
  currentVolumeAttributesClassName: fast
  modifyVolumeStatus: {status: Pending, targetVolumeAttributesClassName: faster}
  conditions: [{type: Resizing, status: "True"}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: restored, namespace: limited}
spec:
  accessModes: [ReadWriteOncePod]
  resources: {requests: {storage: 2Gi}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: populated, namespace: seeds}
spec:
  accessModes: [ReadOnlyMany]
  resources: {requests: {storage: 2Gi}}
  dataSourceRef: {apiGroup: example.com, kind: Archive, name: monday}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: csi}
spec:
  capacity: {storage: 2Gi}
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  persistentVolumeReclaimPolicy: Delete
  storageClassName: usual
  volumeAttributesClassName: fast
  volumeMode: Block
  mountOptions: [noatime]
  claimRef: {namespace: seeds, name: bound}
  csi:
    driver: disks.example.com
    volumeHandle: disk-1
    fsType: ext4
    volumeAttributes: {size: small}
    controllerPublishSecretRef: {namespace: seeds, name: keys}
    controllerExpandSecretRef: {namespace: seeds, name: keys}
    nodeStageSecretRef: {namespace: seeds, name: keys}
    nodePublishSecretRef: {namespace: seeds, name: keys}
    nodeExpandSecretRef: {namespace: seeds, name: keys}
status: {phase: Bound, reason: Claimed, message: claimed, lastPhaseTransitionTime: "2024-01-01T00:00:00Z"}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  capacity: {storage: 2Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /disks/1, fsType: ext4}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-1]}]}]}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: iscsi}
spec:
  capacity: {storage: 2Gi}
  accessModes: [ReadWriteOnce]
  iscsi: {targetPortal: "192.0.2.4:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1, chapAuthSession: true, secretRef: {name: keys, namespace: seeds}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: host}
spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Recycle, hostPath: {path: /data}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: rbd}
spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], rbd: {monitors: ["192.0.2.6:6789"], image: a}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: ceph}
spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], cephfs: {monitors: ["192.0.2.6:6789"]}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: cinder}
spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], cinder: {volumeID: a, secretRef: {name: keys, namespace: seeds}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: flex}
spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], flexVolume: {driver: example/flex, options: {a: b}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: gluster}
spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], glusterfs: {endpoints: gluster, path: a, endpointsNamespace: seeds}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: azure-file}
spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], azureFile: {secretName: keys, shareName: a, secretNamespace: seeds}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: scaleio}
spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], scaleIO: {gateway: "https://gateway.example", system: a, volumeName: a, secretRef: {name: keys}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: storageos}
spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], storageos: {volumeName: a, secretRef: {name: keys, namespace: seeds}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: example.com/disks
parameters: {type: ssd}
reclaimPolicy: Retain
mountOptions: [noatime]
allowVolumeExpansion: true
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: fast}, driverName: disks.example.com, parameters: {iops: "3000"}}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disks.example.com}
spec:
  attachRequired: false
  podInfoOnMount: true
  storageCapacity: true
  requiresRepublish: true
  seLinuxMount: true
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent, Ephemeral]
  tokenRequests: [{audience: vault, expirationSeconds: 3600}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-1}
spec: {drivers: [{name: disks.example.com, nodeID: i-1, topologyKeys: [example.com/zone], allocatable: {count: 8}}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: zone-a, namespace: seeds}
storageClassName: fast
nodeTopology: {matchLabels: {zone: a}}
capacity: 1Ti
maximumVolumeSize: 100Gi
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: disk-1}
spec: {attacher: disks.example.com, nodeName: node-1, source: {persistentVolumeName: csi}}
status:
  attached: true
  attachmentMetadata: {device: /dev/sdb}
  attachError: {message: busy, time: "2024-01-01T00:00:00Z"}
  detachError: {message: busy}
