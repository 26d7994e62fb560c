apiVersion: v1
kind: Pod
metadata: {name: once}
spec:
  restartPolicy: Never
  containers:
  - name: c
    image: registry.k8s.io/busybox
    command: [/bin/sh, -c, "env | grep ^fruit; echo $(COLOR); ls /etc/settings/"]
    envFrom: [{configMapRef: {name: settings}}]
    env: [{name: COLOR, valueFrom: {configMapKeyRef: {name: settings, key: color}}}]
    volumeMounts: [{name: settings, mountPath: /etc/settings}]
  volumes: [{name: settings, configMap: {name: settings}}]
---
apiVersion: v1
kind: Pod
metadata: {name: loop}
spec:
  containers:
  - name: c
    image: alpine:3
    command: [/bin/sh, -c, 'while true; do echo "file $(cat /etc/settings/fruit), variable $fruit"; sleep 10; done']
    envFrom: [{configMapRef: {name: settings}}]
    volumeMounts: [{name: settings, mountPath: /etc/settings}]
  volumes: [{name: settings, configMap: {name: settings}}]
