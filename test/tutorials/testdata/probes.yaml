apiVersion: v1
kind: Pod
metadata: {name: by-exec}
spec:
  containers:
  - name: c
    image: registry.k8s.io/busybox
    args: [/bin/sh, -c, "touch /tmp/well; sleep 30; rm /tmp/well; sleep 600"]
    livenessProbe: {exec: {command: [cat, /tmp/well]}, initialDelaySeconds: 5, periodSeconds: 5}
---
apiVersion: v1
kind: Pod
metadata: {name: by-http}
spec:
  containers:
  - name: c
    image: registry.k8s.io/e2e-test-images/agnhost:2.40
    args: [liveness]
    livenessProbe: {httpGet: {path: /healthz, port: 8080}, initialDelaySeconds: 3, periodSeconds: 3}
---
apiVersion: v1
kind: Pod
metadata: {name: by-tcp}
spec:
  containers:
  - name: c
    image: registry.k8s.io/goproxy:0.1
    ports: [{containerPort: 8080}]
    readinessProbe: {tcpSocket: {port: 8080}, initialDelaySeconds: 15}
---
apiVersion: v1
kind: Pod
metadata: {name: wrong-path}
spec:
  containers:
  - {name: c, image: nginx, readinessProbe: {httpGet: {path: /ready, port: 80}}}
