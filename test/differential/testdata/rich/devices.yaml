apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec:
  devices:
    requests:
    - name: first
      exactly: {deviceClassName: gpu, allocationMode: ExactCount, count: 1, selectors: [{cel: {expression: "device.attributes['gpu.example.com'].model == 'big'"}}]}
    - name: second
      firstAvailable: [{name: any, deviceClassName: gpu}]
    constraints: [{requests: [first, second/any], matchAttribute: gpu.example.com/model}]
    config: [{requests: [first], opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]
status:
  allocation:
    devices:
      results: [{request: first, driver: gpu.example.com, pool: worker, device: gpu-0}]
      config: [{source: FromClaim, requests: [first], opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [worker]}]}]}
  reservedFor: [{resource: pods, name: web, uid: "1"}]
  devices: [{driver: gpu.example.com, pool: worker, device: gpu-0, data: {a: b}, networkData: {interfaceName: eth1, ips: [10.1.0.2/24]}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec:
  metadata: {labels: {a: b}}
  spec: {devices: {requests: [{name: first, exactly: {deviceClassName: gpu, allocationMode: All}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: worker-gpu}
spec:
  driver: gpu.example.com
  nodeName: worker
  pool: {name: worker, generation: 1, resourceSliceCount: 1}
  devices:
  - name: gpu-0
    attributes: {model: {string: big}, driverVersion: {version: 1.0.0}}
    capacity: {memory: {value: 80Gi}}
