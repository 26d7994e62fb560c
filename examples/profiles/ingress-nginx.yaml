# ingress-nginx's controller mounts a Secret that a Job of its chart, or of its static manifest, writes.
# Apply this before installing it.
apiVersion: miniplane.dev/v1
kind: PodProfile
metadata:
  name: ingress-nginx
spec:
  match:
    images: ["*/kube-webhook-certgen"]
    containers: [create]
    selector:
      matchLabels: {app.kubernetes.io/name: ingress-nginx}
  creates:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: ${arg:secret-name}
    stringData: {ca: stub, cert: stub, key: stub}
