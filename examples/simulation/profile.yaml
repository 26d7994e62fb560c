apiVersion: miniplane.dev/v1
kind: PodProfile
metadata:
  name: shop
spec:
  match:
    images: ["*/shop:*"]
  behavior:
    ready-after: 10s
    cpu: 50m
  serve:
  - {port: 8080, body: "hello from $HOSTNAME", cpuPerRequest: 20ms}
