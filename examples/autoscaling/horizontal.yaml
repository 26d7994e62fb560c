# A shop that is busy for ten minutes, and an autoscaler that keeps its pods at half of their request.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
      - name: shop
        image: shop:1
        resources:
          requests: {cpu: 200m}
---
apiVersion: miniplane.dev/v1
kind: Load
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  points:
  - {at: 0s, cpu: 570m}
  - {at: 10m, cpu: 570m}
  - {at: 10m1s, cpu: 50m}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  maxReplicas: 10
  metrics:
  - type: Resource
    resource:
      name: cpu
      target: {type: Utilization, averageUtilization: 50}
