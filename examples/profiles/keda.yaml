# KEDA's metrics server and its webhooks mount a Secret that its operator writes.
apiVersion: miniplane.dev/v1
kind: PodProfile
metadata:
  name: keda
spec:
  match:
    images: ["*/kedacore/keda"]
  creates:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: ${arg:cert-secret-name}
    stringData: {ca.crt: stub, ca.key: stub, tls.crt: stub, tls.key: stub}
