# Argo CD's parts read Redis's password from a Secret. A hook Job of the chart writes it or, in the static
# manifest, an init container of Redis. Apply this before installing either.
apiVersion: miniplane.dev/v1
kind: PodProfile
metadata:
  name: argo-cd
spec:
  match:
    images: ["*/argocd"]
    containers: [secret-init]
  creates:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: argocd-redis
    stringData: {auth: stub}
