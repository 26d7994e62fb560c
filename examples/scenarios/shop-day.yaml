# A shop's day under all three autoscalers: the front end scales out, the database scales up, and
# nodes come and go beneath them.
apiVersion: miniplane.dev/v1
kind: Scenario
metadata: {name: shop-day}
spec:
  duration: 24h
  nodes: 0
  steps:
  - apply:
    - apiVersion: miniplane.dev/v1
      kind: NodeGroup
      metadata: {name: general}
      spec:
        replicas: 1
        autoscaling: {min: 1, max: 10}
        pricePerHour: "0.38"
        provisioningTime: 90s
    - shop.yaml
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: db}
      spec:
        replicas: 2
        selector: {matchLabels: {app: db}}
        template:
          metadata: {labels: {app: db}}
          spec:
            containers:
            - name: db
              image: db:1
              resources: {requests: {cpu: 100m, memory: 256Mi}}
    - apiVersion: autoscaling.k8s.io/v1
      kind: VerticalPodAutoscaler
      metadata: {name: db}
      spec:
        targetRef: {apiVersion: apps/v1, kind: Deployment, name: db}
        updatePolicy: {updateMode: Recreate}
  - load: {name: shop, selector: app=shop, history: shop-traffic.csv}
  - load: {name: db, selector: app=db, history: shop-traffic.csv, scale: {cpu: 0.15, memory: 0.5}}
  expect:
  - {name: "once up, the shop never has fewer than 3 Ready pods", of: readyPods, selector: app=shop, atLeast: 3, from: 2m}
  - {name: no pod is Pending for over 5 minutes, of: pendingTime, atMost: 5m}
  - {name: replicas rise with the load, of: readyPods, selector: app=shop, atLeast: 19, from: 12h, until: 13h}
  - {name: pods go Pending in the morning, of: pendingPods, atLeast: 1, sometime: true, from: 6h, until: 12h}
  - {name: nodes have arrived by noon, of: readyNodes, atLeast: 3, from: 12h, until: 13h}
  - {name: the database's requests have grown, of: cpuRequests, selector: app=db, atLeast: 1, from: 13h}
  - {name: replicas fall with the load, of: pods, selector: app=shop, atMost: 3, from: 23h30m}
  - {name: nodes have left by midnight, of: nodes, atMost: 1, from: 24h}
