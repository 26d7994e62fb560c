apiVersion: miniplane.dev/v1
kind: NodeGroup
metadata: {name: large}
spec:
  replicas: 0
  autoscaling: {min: 0, max: 10}
  pricePerHour: "0.40"
  provisioningTime: 90s
  template:
    labels: {disk: ssd}
    capacity: {cpu: "16", memory: 64Gi}
