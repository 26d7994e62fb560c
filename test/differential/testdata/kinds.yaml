# A valid object of each kind that the cases use.
pod: {plural: pods, object: {apiVersion: v1, kind: Pod, spec: &pod {containers: [&c {name: c, image: "nginx:1"}]}}}
template: {plural: podtemplates, object: {apiVersion: v1, kind: PodTemplate, template: &template {metadata: {labels: {app: a}}, spec: *pod}}}
deployment: {plural: deployments, object: {apiVersion: apps/v1, kind: Deployment, spec: &workload {selector: {matchLabels: {app: a}}, template: *template}}}
replicaset: {plural: replicasets, object: {apiVersion: apps/v1, kind: ReplicaSet, spec: *workload}}
statefulset: {plural: statefulsets, object: {apiVersion: apps/v1, kind: StatefulSet, spec: *workload}}
daemonset: {plural: daemonsets, object: {apiVersion: apps/v1, kind: DaemonSet, spec: *workload}}
rc: {plural: replicationcontrollers, object: {apiVersion: v1, kind: ReplicationController, spec: {template: *template}}}
revision: {plural: controllerrevisions, object: {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {a: b}}}
job: {plural: jobs, object: {apiVersion: batch/v1, kind: Job, spec: &job {template: {spec: {restartPolicy: Never, containers: [*c]}}}}}
cronjob: {plural: cronjobs, object: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 * * * *", jobTemplate: {spec: *job}}}}
hpa: {plural: horizontalpodautoscalers, object: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: &hpa {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}}
hpa1: {plural: horizontalpodautoscalers, object: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, spec: *hpa}}
pdb: {plural: poddisruptionbudgets, object: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1, selector: {}}}}
service: {plural: services, object: {apiVersion: v1, kind: Service, spec: {selector: {app: a}, ports: [{port: 80}]}}}
endpoints: {plural: endpoints, object: {apiVersion: v1, kind: Endpoints, subsets: [{addresses: [{ip: 10.128.0.1}], ports: [{port: 80}]}]}}
slice: {plural: endpointslices, object: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [10.128.0.1]}], ports: [{port: 80}]}}
ingress: {plural: ingresses, object: {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {rules: [{host: a.example, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}]}}]}}}
netpol: {plural: networkpolicies, object: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, egress: [{ports: [{port: 53}]}]}}}
configmap: {plural: configmaps, object: {apiVersion: v1, kind: ConfigMap, data: {k: v}}}
secret: {plural: secrets, object: {apiVersion: v1, kind: Secret, data: {k: dg==}}}
account: {plural: serviceaccounts, object: {apiVersion: v1, kind: ServiceAccount}}
event: {plural: events, object: {apiVersion: v1, kind: Event, reason: R, message: m, type: Normal, involvedObject: &about {kind: Pod, name: a, namespace: $ns}}}
event1: {plural: events, object: {apiVersion: events.k8s.io/v1, kind: Event, reason: R, note: m, type: Normal, action: A, regarding: *about, reportingController: a.io/c, reportingInstance: i, eventTime: "2025-01-01T00:00:00.000000Z"}}
lease: {plural: leases, object: {apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {holderIdentity: me}}}
limits: {plural: limitranges, object: {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, max: {cpu: "2"}, min: {cpu: 100m}}]}}}
quota: {plural: resourcequotas, object: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: "1"}}}}
pvc: {plural: persistentvolumeclaims, object: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
role: {plural: roles, object: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: &rules [{verbs: [get], apiGroups: [""], resources: [pods]}]}}
rolebinding: {plural: rolebindings, object: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: a}, subjects: [{kind: User, name: u}]}}
widget: {plural: widgets, object: {apiVersion: example.com/v1, kind: Widget, spec: {size: 1}}}
widget2: {plural: widgets, object: {apiVersion: example.com/v2, kind: Widget, spec: {size: 1}}}

namespace: {plural: namespaces, cluster: true, object: {apiVersion: v1, kind: Namespace}}
node: {plural: nodes, cluster: true, object: {apiVersion: v1, kind: Node, status: {capacity: {cpu: "2"}}}}
pv: {plural: persistentvolumes, cluster: true, object: {apiVersion: v1, kind: PersistentVolume, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}}}
class: {plural: storageclasses, cluster: true, object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: a.io/p}}
driver: {plural: csidrivers, cluster: true, object: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {}}}
priority: {plural: priorityclasses, cluster: true, object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 10}}
runtime: {plural: runtimeclasses, cluster: true, object: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: h}}
clusterrole: {plural: clusterroles, cluster: true, object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: *rules}}
clusterbinding: {plural: clusterrolebindings, cluster: true, object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: Group, name: g}]}}
# These webhooks have no rules, so neither server calls them.
validating: {plural: validatingwebhookconfigurations, cluster: true, object: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: &hooks [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/"}}]}}
mutating: {plural: mutatingwebhookconfigurations, cluster: true, object: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: *hooks}}
crd: {plural: customresourcedefinitions, cluster: true, name: things.$ns.example.com, object: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: $ns.example.com, scope: Namespaced, names: {plural: things, kind: Thing}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}}
ingressclass: {plural: ingressclasses, cluster: true, object: {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: a.io/c, parameters: {kind: K, name: p}}}}
csinode: {plural: csinodes, cluster: true, object: {apiVersion: storage.k8s.io/v1, kind: CSINode, spec: {drivers: [{name: a.io, nodeID: n1}]}}}
capacity: {plural: csistoragecapacities, object: {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: a}}
attachment: {plural: volumeattachments, cluster: true, object: {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, spec: {attacher: a.io, nodeName: n1, source: {persistentVolumeName: v}}}}
attributes: {plural: volumeattributesclasses, cluster: true, object: {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: a.io, parameters: {a: b}}}
deviceclass: {plural: deviceclasses, cluster: true, object: {apiVersion: resource.k8s.io/v1, kind: DeviceClass, spec: {}}}
deviceclaim: {plural: resourceclaims, object: {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: &devices {devices: {requests: [{name: r, exactly: {deviceClassName: c}}]}}}}
devicetemplate: {plural: resourceclaimtemplates, object: {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, spec: {spec: *devices}}}
deviceslice: {plural: resourceslices, cluster: true, object: {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, spec: {driver: a.io, nodeName: n1, devices: [{name: d}], pool: {name: p, generation: 1, resourceSliceCount: 1}}}}
policy: {plural: validatingadmissionpolicies, cluster: true, object: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, spec: {validations: [{expression: "true"}], matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [none.io], apiVersions: [v1], resources: [none]}]}}}}
policybinding: {plural: validatingadmissionpolicybindings, cluster: true, object: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, spec: {policyName: none, validationActions: [Warn]}}}
