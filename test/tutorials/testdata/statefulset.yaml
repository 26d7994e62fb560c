apiVersion: v1
kind: Service
metadata: {name: shelf}
spec: {clusterIP: None, selector: {app: shelf}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: book}
spec:
  serviceName: shelf
  replicas: 2
  selector: {matchLabels: {app: shelf}}
  template:
    metadata: {labels: {app: shelf}}
    spec:
      containers:
      - {name: web, image: "registry.k8s.io/nginx-slim:0.21", volumeMounts: [{name: pages, mountPath: /usr/share/nginx/html}]}
  volumeClaimTemplates:
  - metadata: {name: pages}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
