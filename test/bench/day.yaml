# A shop that outgrows its ten nodes at noon, beside workers whose requests are set for them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers: [{name: shop, image: "shop:1", resources: {requests: {cpu: "2", memory: 1Gi}}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: shop}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  minReplicas: 2
  maxReplicas: 80
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
---
apiVersion: miniplane.dev/v1
kind: Load
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  repeatEvery: 24h
  points: [{at: 0s, cpu: "4"}, {at: 12h, cpu: "60"}, {at: 24h, cpu: "4"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 3
  selector: {matchLabels: {app: worker}}
  template:
    metadata:
      labels: {app: worker}
      annotations: {miniplane.dev/cpu: 700m, miniplane.dev/memory: 1Gi}
    spec:
      containers: [{name: worker, image: "worker:1", resources: {requests: {cpu: 100m, memory: 256Mi}}}]
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: worker}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
---
apiVersion: miniplane.dev/v1
kind: NodeGroup
metadata: {name: extra}
spec:
  replicas: 0
  autoscaling: {min: 0, max: 20}
  provisioningTime: 90s
