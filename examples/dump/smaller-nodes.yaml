# Would the dumped shop survive a move to smaller nodes, and on which size? It expects the dump beside it.
apiVersion: miniplane.dev/v1
kind: Scenario
metadata: {name: smaller-nodes}
spec:
  from: prod
  duration: 30m
  compare: {object: nodegroup/node, field: spec.template.capacity.cpu, values: [4, 1]}
  steps:
  - patch: {object: pdb/web, with: {spec: {minAvailable: 2}}}
  - {at: 1m, upgrade: {nodeGroup: node, maxSurge: 1}}
  expect:
  - {name: the site stays up, of: servingPods, workload: deployment/web, atLeast: 2}
  - {name: all is running in the end, of: unavailableReplicas, atMost: 0, from: 25m}
