# A small cluster as another Kubernetes would give it, with much that it refers to missing.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: ip-a
    uid: node-a
    creationTimestamp: &old "2021-03-01T08:00:00Z"
    labels: {kubernetes.io/hostname: ip-a, eks.amazonaws.com/nodegroup: general, failure-domain.beta.kubernetes.io/zone: eu-1a, beta.kubernetes.io/instance-type: m5.xlarge}
  status: &node
    addresses: [{type: InternalIP, address: "***HIDDEN***"}]
    capacity: {cpu: "4", memory: 16Gi, pods: "58"}
    allocatable: {cpu: 3920m, memory: 15Gi, pods: "58"}
    conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2021-04-01T10:00:30Z"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: ip-b
    uid: node-b
    creationTimestamp: *old
    labels: {kubernetes.io/hostname: ip-b, eks.amazonaws.com/nodegroup: general, failure-domain.beta.kubernetes.io/zone: eu-1b, beta.kubernetes.io/instance-type: m5.xlarge}
  status: *node
- apiVersion: v1
  kind: Node
  metadata: {name: ip-c, uid: node-c, creationTimestamp: *old, labels: {karpenter.sh/nodepool: spot}}
  status: {<<: *node, conditions: [{type: Ready, status: Unknown}]}
- apiVersion: extensions/v1beta1
  kind: Deployment
  metadata: {name: web, namespace: shop, uid: web, creationTimestamp: *old}
  spec:
    replicas: 2
    template:
      metadata: {labels: {app: web}}
      spec: &web
        serviceAccountName: web
        priorityClassName: gold
        securityContext: {sysctls: [{name: net.ipv4.ip_forward, value: "1"}]}
        containers:
        - name: web
          image: busybox
          command: ["false"]
          env: [{name: KEY, valueFrom: {secretKeyRef: {name: absent, key: key}}}]
          resources: {requests: {cpu: 500m}}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    {name: web-theirs, namespace: shop, uid: web-theirs, creationTimestamp: *old, labels: &webLabels {app: web, pod-template-hash: theirs},
     ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: web, controller: true}]}
  spec: {replicas: 2, selector: {matchLabels: *webLabels}, template: {metadata: {labels: *webLabels}, spec: *web}}
- apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  metadata: {name: web, namespace: shop, uid: hpa}
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 1, maxReplicas: 5, targetCPUUtilizationPercentage: 60}
- apiVersion: v1
  kind: Pod
  metadata: &webPod
    {name: web-theirs-1, namespace: shop, uid: web-1, creationTimestamp: *old, labels: *webLabels,
     ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-theirs, uid: web-theirs, controller: true}]}
  spec: {<<: *web, nodeName: ip-a, securityContext: &admitted {runAsUser: 1234, sysctls: [{name: net.ipv4.ip_forward, value: "1"}]}}
  status: &running {phase: Running, podIP: "***HIDDEN***", conditions: [{type: Ready, status: "True", lastTransitionTime: *old}]}
- apiVersion: v1
  kind: Pod
  metadata: {<<: *webPod, name: web-theirs-2, uid: web-2}
  spec: {<<: *web, nodeName: ip-b, securityContext: *admitted}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    {name: db-0, namespace: shop, uid: db-0, creationTimestamp: *old, labels: {app: db, controller-revision-hash: db-theirs},
     ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db, controller: true}]}
  spec: {nodeName: ip-b, containers: &plain [{name: main, image: "app:1"}], volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    {name: agent-x, namespace: kube-system, uid: agent-x, creationTimestamp: *old, labels: {app: agent, controller-revision-hash: theirs},
     ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent, controller: true}]}
  spec: {nodeName: ip-a, containers: *plain}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    {name: proxy-ip-a, namespace: kube-system, uid: proxy, creationTimestamp: *old, annotations: {kubernetes.io/config.mirror: abc},
     ownerReferences: [{apiVersion: v1, kind: Node, name: ip-a, uid: node-a, controller: true}]}
  spec: {nodeName: ip-a, hostNetwork: true, containers: *plain}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    {name: pg-1, namespace: shop, uid: pg-1, creationTimestamp: *old,
     ownerReferences: [{apiVersion: db.example.com/v1, kind: Postgres, name: pg, uid: pg, controller: true}]}
  spec: {nodeName: ip-a, containers: *plain}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata: {name: crashing, namespace: shop, uid: crashing, creationTimestamp: *old}
  spec: {nodeName: ip-b, containers: *plain}
  status: {phase: Running, conditions: &unready [{type: Ready, status: "False"}], containerStatuses: [{name: main, restartCount: 9, state: {waiting: {reason: CrashLoopBackOff}}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: stranded, namespace: shop, uid: stranded, creationTimestamp: *old}
  spec: {nodeName: ip-c, containers: *plain}
  status: {phase: Running, conditions: *unready}
- apiVersion: v1
  kind: Pod
  metadata:
    {name: report-x, namespace: shop, uid: report-x, creationTimestamp: *old, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: report, uid: report, controller: true}]}
  spec: {nodeName: ip-b, restartPolicy: Never, containers: *plain}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata: {name: waiting, namespace: shop, uid: waiting, creationTimestamp: *old}
  spec: {containers: *plain}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: exceed max volume count}]}
- apiVersion: batch/v1beta1
  kind: CronJob
  metadata: {name: often, namespace: shop, uid: often}
  spec: {schedule: "* * * * *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: *plain}}}}}
- apiVersion: v1
  kind: Service
  metadata: {name: kubernetes, namespace: default, uid: kubernetes}
  spec: {clusterIP: "***HIDDEN***", ports: [{port: 443}]}
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, uid: service}
  spec: {clusterIP: 172.20.0.9, selector: {app: web}, ports: [{port: 80}]}
- apiVersion: v1
  kind: Secret
  metadata: {name: token, namespace: shop, uid: token, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"data":{"key":"aHVudGVyMg=="}}'}}
  data: {key: aHVudGVyMg==}
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata: {name: inject, uid: inject}
  webhooks: [{name: inject.example.com, clientConfig: {service: {namespace: shop, name: web}}, rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]}]
- apiVersion: metrics.k8s.io/v1beta1
  kind: PodMetrics
  metadata: {name: web-theirs-1, namespace: shop}
  containers: [{name: web, usage: {cpu: 290000000n, memory: 100Mi}}]
- apiVersion: metrics.k8s.io/v1beta1
  kind: PodMetrics
  metadata: {name: web-theirs-2, namespace: shop}
  containers: [{name: web, usage: {cpu: 310000000n, memory: 300Mi}}]
kind: List
