# The same lunchtime peak under two expanders. Small nodes fit the pods best, but cost more a core.
apiVersion: miniplane.dev/v1
kind: Scenario
metadata: {name: lunchtime}
spec:
  duration: 2h
  nodes: 0
  compare: {setting: expander, values: [least-waste, price]}
  steps:
  - apply:
    - apiVersion: miniplane.dev/v1
      kind: NodeGroup
      metadata: {name: small}
      spec:
        autoscaling: {min: 0, max: 20}
        pricePerHour: "0.30"
        provisioningTime: 1m
        template: {capacity: {cpu: "2", memory: 4Gi}}
    - apiVersion: miniplane.dev/v1
      kind: NodeGroup
      metadata: {name: medium}
      spec:
        replicas: 1
        autoscaling: {min: 1, max: 10}
        pricePerHour: "0.20"
        provisioningTime: 1m
        template: {capacity: {cpu: "4", memory: 16Gi}}
    - shop.yaml
    - apiVersion: miniplane.dev/v1
      kind: Load
      metadata: {name: shop}
      spec:
        selector: {matchLabels: {app: shop}}
        points:
        - {at: 0s, cpu: "1"}
        - {at: 30m, cpu: "12"}
        - {at: 1h, cpu: "12"}
        - {at: 1h20m, cpu: "1"}
  expect:
  - {name: no pod is Pending for over 5 minutes, of: pendingTime, atMost: 5m}
