apiVersion: v1
kind: ConfigMap
metadata:
  name: config
  labels: {app: web}
  annotations: {note: text}
  finalizers: [example.com/keep]
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: "1", controller: true}]
data: {a: text}
binaryData: {b: AAEC}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sealed}
immutable: true
data: {a: text}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
type: kubernetes.io/tls
data: {tls.crt: YQ==, tls.key: YQ==}
---
apiVersion: v1
kind: Secret
metadata: {name: registry}
type: kubernetes.io/dockerconfigjson
immutable: true
stringData: {.dockerconfigjson: '{"auths":{}}'}
---
apiVersion: v1
kind: Secret
metadata: {name: ssh}
type: kubernetes.io/ssh-auth
data: {ssh-privatekey: YQ==}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}
secrets: [{name: token}]
imagePullSecrets: [{name: registry}]
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
spec: {finalizers: [example.com/keep]}
status: {phase: Active}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: limited}
spec:
  limits:
  - {type: Container, min: {cpu: 10m}, max: {cpu: "2", example.com/gpu: "1"}, default: {cpu: 500m}, defaultRequest: {cpu: 100m}, maxLimitRequestRatio: {cpu: "10"}}
  - {type: Pod, max: {memory: 4Gi}}
  - {type: PersistentVolumeClaim, min: {storage: 1Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: scoped, namespace: limited}
spec:
  hard: {pods: "10", requests.cpu: "4", limits.cpu: "8"}
  scopes: [NotBestEffort, Terminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
status: {hard: {pods: "10"}, used: {pods: "1"}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: plain, namespace: limited}
spec: {hard: {services: "10", count/jobs.batch: "5", requests.storage: 1Ti}}
---
apiVersion: v1
kind: Node
metadata: {name: worker}
spec:
  podCIDR: 10.128.0.0/24
  podCIDRs: [10.128.0.0/24]
  providerID: example://worker
  taints: [{key: dedicated, value: web, effect: NoSchedule}]
status:
  capacity: {cpu: "4", pods: "110"}
  allocatable: {cpu: "3", pods: "110"}
  addresses: [{type: InternalIP, address: 10.0.0.2}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {swap: {capacity: 1024}}
---
apiVersion: v1
kind: Event
metadata: {name: old}
involvedObject: {kind: Pod, namespace: rich, name: web}
reason: Started
message: Started it
type: Normal
count: 1
source: {component: kubelet}
---
apiVersion: v1
kind: Event
metadata: {name: timed}
involvedObject: {kind: Pod, namespace: rich, name: web}
eventTime: "2025-01-01T00:00:00.000000Z"
reportingComponent: example.com/operator
reportingInstance: one
action: Start
reason: Started
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: new}
regarding: {kind: Pod, namespace: rich, name: web}
eventTime: "2025-01-01T00:00:00.000000Z"
series: {count: 2, lastObservedTime: "2025-01-01T00:01:00.000000Z"}
reportingController: example.com/operator
reportingInstance: one
action: Start
reason: Started
note: Started it
type: Normal
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec: {holderIdentity: one, leaseDurationSeconds: 15, leaseTransitions: 1}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: runsc
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {sandbox: "true"}, tolerations: [{key: sandbox, operator: Exists, effect: NoSchedule}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods], resourceNames: [web], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: web}, {kind: User, name: jane}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: web, namespace: shop}, {kind: Group, name: team}]
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: jane}
spec:
  signerName: example.com/people
  expirationSeconds: 3600
  usages: [digital signature, client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIWU1JR0FBZ0VBTUI0eERUQUxCZ05WQkFNTUJHcGhibVV4RFRBTEJnTlZCQW9NQkhSbFlXMHdXVEFUQmdjcQpoa2pPUFFJQkJnZ3Foa2pPUFFNQkJ3TkNBQVFYTnFNSmNrWENxd3lwc0REWHJKek55ZGd2MVhpWXg0eGNrSlNtClVaYzB0SmNMaG00bzU0MmtnT2xuaWdtbFphN2U3NzFyREV6Z0tSZU1yZ3NnQzNZU29BQXdDZ1lJS29aSXpqMEUKQXdJRFJ3QXdSQUlnTHJxcVM5K1FIVE5zSlNjRmpncDlUQkpENWh3QmxVL1ltZG1OYWpsNmdpNENJRW5VNjNMUQpzYWo3U0hWTU9lbTZRVWpVYVVwNnNsQXNTYlc0QnFUem8vS1oKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
status:
  conditions: [{type: Failed, status: "True"}, {type: Noted, status: "False"}]
  certificate: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJkRENDQVJ1Z0F3SUJBZ0lVWS80cWdDU0ZQOXRUSFh6cDRFeWY1ZDJHdTJVd0NnWUlLb1pJemowRUF3SXcKRHpFTk1Bc0dBMVVFQXd3RWFtRnVaVEFnRncweU5qRXlNekF3TlRVeE1UQmFHQTh5TURVeE1EZ3lNVEExTlRFeApNRm93RHpFTk1Bc0dBMVVFQXd3RWFtRnVaVEJaTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEEwSUFCQmMyCm93bHlSY0tyREttd01OZXNuTTNKMkMvVmVKakhqRnlRbEtaUmx6UzBsd3VHYmlqbmphU0E2V2VLQ2FWbHJ0N3YKdldzTVRPQXBGNHl1Q3lBTGRoS2pVekJSTUIwR0ExVWREZ1FXQkJRVXBSYk9WU3RnbndVSmRtazVrOVdzUk9EYwo2VEFmQmdOVkhTTUVHREFXZ0JRVXBSYk9WU3RnbndVSmRtazVrOVdzUk9EYzZUQVBCZ05WSFJNQkFmOEVCVEFECkFRSC9NQW9HQ0NxR1NNNDlCQU1DQTBjQU1FUUNJSGFvMzhjQWdxdFBxZWljMjN3SnpPZlg5ams2aE91MElGVEgKQUwrVlRuWlFBaUJDQXRDQ2VUMit1WWJPZDhsa1dKa3YycDFNTUp6WHc5c1pFUGQxUTFaVUt3PT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: batch}
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: batch}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: shop, name: web}}, {kind: User, user: {name: jane}}, {kind: Group, group: {name: team}}]
    resourceRules: [{verbs: [get, list], apiGroups: [""], resources: [pods], namespaces: [shop]}]
    nonResourceRules: [{verbs: [get], nonResourceURLs: [/healthz/*]}]
status: {conditions: [{type: Noted, status: "False"}]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: batch}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 10, lendablePercent: 50, borrowingLimitPercent: 20, limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4, queueLengthLimit: 20}}}
status: {conditions: [{type: Noted, status: "False"}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: enforced, namespace: ranged}
spec:
  limits:
  - {type: Container, min: {cpu: 10m}, max: {cpu: "2"}, default: {cpu: 500m, memory: 1Gi}, defaultRequest: {cpu: 100m}, maxLimitRequestRatio: {cpu: "10"}}
  - {type: Pod, min: {memory: 1Mi}, max: {memory: 4Gi}}
  - {type: PersistentVolumeClaim, min: {storage: 1Gi}, max: {storage: 1Ti}}
---
apiVersion: v1
kind: Pod
metadata: {name: ranged, namespace: ranged}
spec:
  runtimeClassName: sandbox
  priorityClassName: high
  initContainers: [{name: setup, image: busybox}]
  containers: [{name: web, image: nginx:1.27, resources: {requests: {cpu: 200m, memory: 1Gi}, limits: {cpu: "1"}}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: ranged, namespace: ranged}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
---
apiVersion: v1
kind: Node
metadata: {name: annotated, annotations: {scheduler.alpha.kubernetes.io/taints: '[{"key":"a","effect":"NoSchedule"}]', scheduler.alpha.kubernetes.io/preferAvoidPods: "{}"}}
