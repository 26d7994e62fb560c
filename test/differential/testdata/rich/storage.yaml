apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bound}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 2Gi}}
  storageClassName: fast
  volumeName: disk
  volumeAttributesClassName: gold
  selector: {matchLabels: {a: b}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
status:
  phase: Bound
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  allocatedResources: {storage: 2Gi}
  allocatedResourceStatuses: {storage: NodeResizePending}
  conditions: [{type: Resizing, status: "True"}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: pending, annotations: {volume.beta.kubernetes.io/storage-class: fast}}
spec:
  accessModes: [ReadWriteOncePod]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {apiGroup: example.com, kind: Backup, name: monday}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: csi.example.com
parameters: {type: ssd}
allowVolumeExpansion: true
mountOptions: [noatime]
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: gold}
driverName: csi.example.com
parameters: {iops: "500"}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: csi.example.com}
spec: {attachRequired: false, volumeLifecycleModes: [Persistent, Ephemeral], tokenRequests: [{audience: vault, expirationSeconds: 3600}], fsGroupPolicy: File}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: worker}
spec: {drivers: [{name: csi.example.com, nodeID: worker, topologyKeys: [example.com/zone], allocatable: {count: 16}}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: zone-a}
storageClassName: fast
capacity: 1Ti
maximumVolumeSize: 100Gi
nodeTopology: {matchLabels: {zone: a}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: disk}
spec: {attacher: csi.example.com, nodeName: worker, source: {persistentVolumeName: disk}}
status: {attached: true, attachmentMetadata: {path: /dev/xvda}, attachError: {message: slow}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: inline}
spec:
  attacher: csi.example.com
  nodeName: worker
  source: {inlineVolumeSpec: {accessModes: [ReadWriteOnce], csi: {driver: csi.example.com, volumeHandle: disk}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: fast
  claimRef: {namespace: shop, name: data}
  local: {path: /mnt/disk}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [worker]}]}]}}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: csi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  volumeAttributesClassName: gold
  csi: {driver: csi.example.com, volumeHandle: disk, volumeAttributes: {a: b}, nodeStageSecretRef: {name: secret, namespace: shop}, controllerExpandSecretRef: {name: secret, namespace: shop}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: host}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Recycle
  hostPath: {path: /mnt/disk}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: iscsi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  iscsi: {targetPortal: "portal:3260", iqn: eui.0123456789ABCDEF, lun: 1, chapAuthDiscovery: true, secretRef: {name: chap, namespace: shop}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: share}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  azureFile: {secretName: secret, secretNamespace: shop, shareName: share}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: cinder}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  cinder: {volumeID: disk, secretRef: {name: secret, namespace: shop}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: gluster}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  glusterfs: {endpoints: gluster, path: disk, endpointsNamespace: shop}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: storageos}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageos: {volumeName: disk, secretRef: {name: secret, namespace: shop}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: annotated, annotations: {volume.beta.kubernetes.io/mount-options: hard, volume.beta.kubernetes.io/storage-class: fast}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  nfs: {server: files, path: /export}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: failure-domain.beta.kubernetes.io/zone, operator: In, values: [a]}]}]}}
