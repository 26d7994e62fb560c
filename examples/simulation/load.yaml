apiVersion: miniplane.dev/v1
kind: Load
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  repeatEvery: 24h
  points:
  - {at: 0s, cpu: 500m, memory: 1Gi, metrics: {requests_per_second: "40"}}
  - {at: 1m, cpu: "4", memory: 2Gi, metrics: {requests_per_second: "900"}}
