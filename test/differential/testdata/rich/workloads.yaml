apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  minReadySeconds: 5
  selector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: In, values: [front]}]}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}}
  template:
    metadata: {labels: {app: web, tier: front}, annotations: {note: text}}
    spec:
      hostNetwork: true
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [tier]}]
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
      - {name: web, image: nginx:1.27, ports: [{containerPort: 80}], resources: {requests: {cpu: 100m}}, volumeMounts: [{name: scratch, mountPath: /tmp}]}
status: {observedGeneration: 1, replicas: 3, updatedReplicas: 3, readyReplicas: 2, availableReplicas: 2, collisionCount: 1, conditions: [{type: Available, status: "True"}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: nginx:1.27}]}}
status: {observedGeneration: 1, replicas: 3, fullyLabeledReplicas: 3, readyReplicas: 2, availableReplicas: 2}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: web}
spec:
  replicas: 3
  selector: {app: web}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: nginx:1.27}]}}
status: {observedGeneration: 1, replicas: 3, fullyLabeledReplicas: 3, readyReplicas: 2, availableReplicas: 2}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  serviceName: db
  ordinals: {start: 1}
  selector: {matchLabels: {app: db}}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: postgres:17, volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
status: {observedGeneration: 1, replicas: 3, currentReplicas: 3, updatedReplicas: 1, readyReplicas: 2, availableReplicas: 2, collisionCount: 1}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: agent, image: agent:1}]}}
status: {currentNumberScheduled: 2, desiredNumberScheduled: 2, numberMisscheduled: 0, numberReady: 2, collisionCount: 1}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: db}
data: {spec: {a: b}}
revision: 2
---
apiVersion: v1
kind: PodTemplate
metadata: {name: web}
template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: nginx:1.27}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 2
  backoffLimitPerIndex: 1
  maxFailedIndexes: 2
  managedBy: example.com/queue
  successPolicy: {rules: [{succeededIndexes: "0,2-3", succeededCount: 2}]}
  podFailurePolicy:
    rules:
    - {action: FailIndex, onExitCodes: {containerName: work, operator: In, values: [1, 42]}}
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template: {spec: {restartPolicy: Never, containers: [{name: work, image: busybox}]}}
status:
  startTime: "2025-01-01T00:00:00Z"
  active: 1
  ready: 1
  succeeded: 1
  failed: 1
  completedIndexes: "0"
  failedIndexes: "1"
  uncountedTerminatedPods: {succeeded: [one], failed: [two]}
  conditions: [{type: Suspended, status: "False"}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: suspended}
spec:
  suspend: true
  manualSelector: true
  selector: {matchLabels: {job: mine}}
  template: {metadata: {labels: {job: mine}}, spec: {restartPolicy: OnFailure, nodeSelector: {disk: ssd}, containers: [{name: work, image: busybox}]}}
status:
  succeeded: 1
  startTime: "2025-01-01T00:00:00Z"
  completionTime: "2025-01-01T01:00:00Z"
  conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 0 3 * * *
  timeZone: Europe/Paris
  jobTemplate:
    metadata: {labels: {a: b}}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: work, image: busybox}]}}}
status: {active: [{name: nightly-1}], lastScheduleTime: "2025-01-01T00:00:00Z"}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 10
  metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
  - {type: ContainerResource, containerResource: {name: memory, container: web, target: {type: AverageValue, averageValue: 1Gi}}}
  - {type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: "10"}}}
  - {type: Object, object: {describedObject: {apiVersion: v1, kind: Service, name: web}, metric: {name: hits}, target: {type: Value, value: "10"}}}
  - {type: External, external: {metric: {name: queue, selector: {matchLabels: {a: b}}}, target: {type: Value, value: "10"}}}
  behavior:
    scaleUp: {stabilizationWindowSeconds: 30, selectPolicy: Min, policies: [{type: Pods, value: 2, periodSeconds: 60}]}
status: {currentReplicas: 2, desiredReplicas: 3, conditions: [{type: AbleToScale, status: "True"}]}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: old}
spec: {scaleTargetRef: {apiVersion: v1, kind: ReplicationController, name: web}, minReplicas: 2, maxReplicas: 10, targetCPUUtilizationPercentage: 60}
status: {currentReplicas: 2, desiredReplicas: 3}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 50%, selector: {matchLabels: {app: web}}, unhealthyPodEvictionPolicy: AlwaysAllow}
status:
  currentHealthy: 2
  desiredHealthy: 1
  disruptionsAllowed: 1
  expectedPods: 2
  conditions: [{type: DisruptionAllowed, status: "True", reason: SufficientPods, message: "", lastTransitionTime: "2025-01-01T00:00:00Z"}]
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata:
  name: annotated
  annotations:
    autoscaling.alpha.kubernetes.io/metrics: '[{"type":"Pods","pods":{"metricName":"requests","targetAverageValue":"10"}},{"type":"External","external":{"metricName":"queue","targetValue":"5"}}]'
    autoscaling.alpha.kubernetes.io/behavior: '{"ScaleDown":{"StabilizationWindowSeconds":60,"Policies":[{"Type":"Pods","Value":1,"PeriodSeconds":60}]}}'
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 10}
