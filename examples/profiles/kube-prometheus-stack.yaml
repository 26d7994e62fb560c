# The Prometheus operator mounts a Secret that a hook Job of the chart writes. Apply this before installing it.
apiVersion: miniplane.dev/v1
kind: PodProfile
metadata:
  name: kube-prometheus-stack
spec:
  match:
    images: ["*/kube-webhook-certgen"]
    containers: [create]
    selector:
      matchLabels: {app.kubernetes.io/component: prometheus-operator-webhook}
  creates:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: ${arg:secret-name}
    stringData: {ca: stub, cert: stub, key: stub}
