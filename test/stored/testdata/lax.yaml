# Objects that Kubernetes refuses. The release that wrote format 1 took them all, and saved lax.snapshot.
apiVersion: v1
kind: Pod
metadata: {name: lax, finalizers: [example.com/keep]}
spec:
  securityContext: {sysctls: [{name: Not a name, value: "1"}]}
  dnsConfig: {searches: [Not a name]}
  containers: [{name: web, image: nginx, volumeMounts: [{name: disk, mountPath: /a, mountPropagation: Bidirectional}]}]
  volumes: [{name: disk, scaleIO: {gateway: "", system: a, secretRef: {name: a}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: lax, finalizers: [example.com/keep]}
spec:
  selector: {matchLabels: {app: lax}}
  template:
    metadata: {labels: {app: lax}}
    spec: {dnsConfig: {options: [{value: "1"}]}, containers: [{name: web, image: nginx}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: lax, finalizers: [example.com/keep]}
spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Ti, Not a name: "1"}}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lax, finalizers: [keep]}
provisioner: example.com/disk
allowedTopologies: [{matchLabelExpressions: [{key: Not a name}]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: lax, finalizers: [keep]}
spec: {ingressClassName: Not a name, rules: [{host: 192.0.2.1, http: {paths: []}}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: lax, finalizers: [keep]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: lax, finalizers: [keep]}
spec: {egress: [{to: [{ipBlock: {cidr: 192.0.2.0/24, except: [198.51.100.0/24]}}], ports: [{endPort: 5}]}]}
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: lax, finalizers: [keep]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: lax, finalizers: [keep]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: lax, finalizers: [keep]}
spec: {driver: Not a name, pool: {name: a}, devices: [{name: a, attributes: {a: {strings: [a]}}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: lax, finalizers: [keep]}
spec: {devices: {requests: [{name: Not a name}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: lax, finalizers: [keep]}
spec: {validations: [{expression: "1 +"}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: lax, finalizers: [keep]}
webhooks:
- name: lax.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "https://127.0.0.1:1"}
  matchConditions: [{name: a, expression: "1 +"}]
---
apiVersion: v1
kind: Namespace
metadata: {name: lax, finalizers: [example.com/keep], labels: {pod-security.kubernetes.io/enforce: strictest}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: lax, finalizers: [example.com/keep]}
spec: {drivers: [{name: a, nodeID: one}, {name: a, nodeID: two}]}
