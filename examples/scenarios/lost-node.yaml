# A StatefulSet does not replace a pod on a silent node, which may still be running it, until
# someone says that the node is really off.
apiVersion: miniplane.dev/v1
kind: Scenario
metadata: {name: lost-node}
spec:
  duration: 40m
  steps:
  - apply:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        replicas: 3
        selector: {matchLabels: {app: db}}
        template:
          metadata: {labels: {app: db}}
          spec:
            containers: [{name: db, image: "db:1"}]
  - at: 5m
    fail: {node: node-2, as: down}
  - at: 30m
    patch:
      object: node/node-2
      with: {spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: NoExecute}]}}
  expect:
  - {name: the other two members keep serving, of: readyPods, selector: app=db, atLeast: 2}
  - {name: the lost member stays Terminating, of: terminatingPods, atLeast: 1, from: 12m, until: 29m}
  - {name: and is not replaced, of: pods, selector: app=db, atMost: 2, from: 12m, until: 29m}
  - {name: until its node is marked out of service, of: readyPods, selector: app=db, atLeast: 3, from: 31m}
