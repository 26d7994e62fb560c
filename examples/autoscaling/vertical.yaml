# Two pods that use more than they ask for, and an autoscaler that resizes them where they run.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 2
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
      annotations:
        miniplane.dev/cpu: 500m
    spec:
      containers:
      - name: cache
        image: cache:1
        resources:
          requests: {cpu: 100m, memory: 100Mi}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: cache
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: cache}
  updatePolicy: {updateMode: InPlaceOrRecreate}
