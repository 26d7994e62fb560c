apiVersion: v1
kind: Pod
metadata:
  name: slow
  annotations: {miniplane.dev/start-after: 30s, miniplane.dev/ready-after: 1m}
spec:
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: crash
  annotations: {miniplane.dev/run-for: 5s, miniplane.dev/exit-code: "1", miniplane.dev/log: cannot reach the database}
spec:
  containers: [{name: app, image: "app:1"}]
