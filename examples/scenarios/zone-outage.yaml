# One zone of three is lost for twenty minutes. Spread evenly, the shop loses a third of its pods,
# and has them back once their toleration of five minutes has run out.
apiVersion: miniplane.dev/v1
kind: Scenario
metadata: {name: zone-outage}
spec:
  duration: 40m
  nodes: 6
  steps:
  - apply: shop.yaml
  - patch: {object: hpa/shop, with: {spec: {minReplicas: 12}}}
  - at: 10m
    fail: {selector: topology.kubernetes.io/zone=zone-a, as: down}
  - at: 30m
    recover: {selector: topology.kubernetes.io/zone=zone-a}
  expect:
  - {name: two thirds of the shop keep serving, of: readyPods, selector: app=shop, atLeast: 8, from: 1m}
  - {name: the outage shows within 70 seconds, of: readyNodes, atMost: 4, from: 11m10s, until: 29m}
  - {name: the shop is whole again after 7 minutes, of: readyPods, selector: app=shop, atLeast: 12, from: 17m}
  - {name: the lost pods go when their nodes return, of: terminatingPods, atMost: 0, from: 31m}
