apiVersion: v1
kind: Pod
metadata: {name: containers, labels: {app: web}, annotations: {controller.kubernetes.io/pod-deletion-cost: "5"}}
spec:
  automountServiceAccountToken: false
  activeDeadlineSeconds: 600
  terminationGracePeriodSeconds: 20
  imagePullSecrets: [{name: registry}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}, {name: nic, resourceClaimName: nic}]
  readinessGates: [{conditionType: example.com/registered}]
  volumes: [{name: scratch, emptyDir: {}}, {name: disk, persistentVolumeClaim: {claimName: disk}}]
  containers:
  - name: web
    image: nginx:1.27
    command: [nginx]
    ports: [{name: http, containerPort: 80, hostPort: 8080, hostIP: 127.0.0.1}, {name: dns, containerPort: 53, protocol: UDP}]
    resources:
      requests: {cpu: 100m, memory: 64Mi}
      limits: {cpu: "1", memory: 128Mi, example.com/gpu: "1", hugepages-2Mi: 4Mi}
      claims: [{name: gpu, request: first}]
    resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]
    volumeMounts: [{name: scratch, mountPath: /tmp, subPath: tmp, readOnly: true, recursiveReadOnly: Enabled}]
    volumeDevices: [{name: disk, devicePath: /dev/xvda}]
status:
  phase: Running
  hostIP: 10.0.0.2
  hostIPs: [{ip: 10.0.0.2}]
  podIP: 10.128.0.2
  podIPs: [{ip: 10.128.0.2}]
  conditions: [{type: Ready, status: "True"}, {type: example.com/registered, status: "True"}]
  resourceClaimStatuses: [{name: gpu, resourceClaimName: gpu-1}]
  containerStatuses:
  - name: web
    image: nginx:1.27
    imageID: nginx
    ready: true
    restartCount: 1
    state: {running: {startedAt: "2025-01-01T00:00:00Z"}}
    user: {linux: {uid: 1, gid: 1, supplementalGroups: [2]}}
    resources: {requests: {cpu: 100m}}
    volumeMounts: [{name: scratch, mountPath: /tmp, readOnly: true, recursiveReadOnly: Enabled}]
---
apiVersion: v1
kind: Pod
metadata: {name: environment}
spec:
  automountServiceAccountToken: false
  restartPolicy: Never
  nodeName: worker
  containers:
  - name: job
    image: busybox
    env:
    - {name: PLAIN, value: text}
    - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: LABEL, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
    - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
    - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: requests.memory, divisor: 1Mi, containerName: job}}}
    - {name: CONFIG, valueFrom: {configMapKeyRef: {name: config, key: a}}}
    - {name: SECRET, valueFrom: {secretKeyRef: {name: secret, key: a}}}
    envFrom: [{prefix: A_, configMapRef: {name: config}}, {secretRef: {name: secret}}]
status:
  phase: Succeeded
  containerStatuses: [{name: job, image: busybox, imageID: busybox, ready: false, restartCount: 0, state: {terminated: {exitCode: 0}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: probes}
spec:
  automountServiceAccountToken: false
  initContainers:
  - {name: setup, image: busybox, ports: [{containerPort: 81, hostPort: 81}]}
  - name: proxy
    image: envoy:1
    restartPolicy: Always
    startupProbe: {grpc: {port: 9000}}
    lifecycle: {preStop: {sleep: {seconds: 5}}}
  containers:
  - name: web
    image: nginx:latest
    livenessProbe: {httpGet: {port: http, path: /live, httpHeaders: [{name: X-Probe, value: "1"}]}, terminationGracePeriodSeconds: 5}
    readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2}
    startupProbe: {exec: {command: ["true"]}, failureThreshold: 30}
    lifecycle: {postStart: {exec: {command: ["true"]}}, preStop: {httpGet: {port: 80}}}
status:
  initContainerStatuses: [{name: setup, image: busybox, imageID: busybox, ready: true, restartCount: 0, state: {terminated: {exitCode: 0}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: security
  annotations:
    container.apparmor.security.beta.kubernetes.io/web: localhost/web
    seccomp.security.alpha.kubernetes.io/pod: runtime/default
    container.seccomp.security.alpha.kubernetes.io/web: localhost/web.json
spec:
  automountServiceAccountToken: false
  os: {name: linux}
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    supplementalGroups: [2000]
    seLinuxOptions: {level: "s0:c1"}
    seccompProfile: {type: RuntimeDefault}
    appArmorProfile: {type: RuntimeDefault}
    sysctls: [{name: net.core.somaxconn, value: "1024"}, {name: kernel.shm_rmid_forced, value: "1"}]
  volumes: [{name: host, hostPath: {path: /mnt}}]
  containers:
  - name: web
    image: nginx:1.27
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
      seccompProfile: {type: Localhost, localhostProfile: web.json}
      appArmorProfile: {type: Localhost, localhostProfile: web}
  - name: agent
    image: agent:1
    securityContext: {privileged: true}
    volumeMounts: [{name: host, mountPath: /mnt, mountPropagation: Bidirectional}]
---
apiVersion: v1
kind: Pod
metadata: {name: windows}
spec:
  automountServiceAccountToken: false
  os: {name: windows}
  hostNetwork: true
  securityContext: {windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM', gmsaCredentialSpecName: web}}
  containers:
  - name: web
    image: iis:1
    ports: [{containerPort: 80}]
    securityContext: {windowsOptions: {hostProcess: true, gmsaCredentialSpec: "{}"}}
---
apiVersion: v1
kind: Pod
metadata: {name: network}
spec:
  automountServiceAccountToken: false
  hostUsers: false
  hostname: web
  subdomain: shop
  dnsPolicy: None
  dnsConfig: {nameservers: [10.96.0.10], searches: [shop.example.com], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 10.1.2.3, hostnames: [db.example.com]}]
  resources: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "2"}}
  containers:
  - {name: web, image: "nginx@sha256:0000000000000000000000000000000000000000000000000000000000000000", resources: {limits: {cpu: 500m}}, securityContext: {procMount: Unmasked}}
---
apiVersion: v1
kind: Pod
metadata: {name: nodes}
spec:
  automountServiceAccountToken: false
  nodeSelector: {disk: ssd}
  schedulingGates: [{name: example.com/quota}]
  tolerations:
  - {key: dedicated, operator: Equal, value: web, effect: NoSchedule}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a]}, {key: cores, operator: Gt, values: ["2"]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [worker]}]
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 10, preference: {matchExpressions: [{key: gpu, operator: Exists}]}}]
  containers: [{name: web, image: nginx:1.27}]
---
apiVersion: v1
kind: Pod
metadata: {name: peers, labels: {app: web, version: one, tenant: blue}}
spec:
  automountServiceAccountToken: false
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: zone, labelSelector: {matchLabels: {app: db}}, namespaces: [shop], matchLabelKeys: [version], mismatchLabelKeys: [tenant]}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 50
        podAffinityTerm: {topologyKey: kubernetes.io/hostname, namespaceSelector: {}, labelSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}}
  topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, minDomains: 2, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [version]}
  containers: [{name: web, image: nginx:1.27}]
---
apiVersion: v1
kind: Pod
metadata: {name: files}
spec:
  automountServiceAccountToken: false
  containers: [{name: web, image: nginx:1.27, volumeMounts: [{name: secret, mountPath: /secret, subPathExpr: $(POD)}]}]
  volumes:
  - {name: secret, secret: {secretName: secret, items: [{key: a, path: a, mode: 256}]}}
  - {name: config, configMap: {name: config, items: [{key: a, path: a}]}}
  - {name: memory, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
  - name: own
    downwardAPI:
      items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}, {path: cpu, resourceFieldRef: {containerName: web, resource: limits.cpu}}]
  - name: all
    projected:
      sources:
      - secret: {name: secret, items: [{key: a, path: a}]}
      - configMap: {name: config, items: [{key: b, path: b}]}
      - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
      - serviceAccountToken: {path: token, audience: vault}
---
apiVersion: v1
kind: Pod
metadata: {name: disks}
spec:
  automountServiceAccountToken: false
  containers: [{name: web, image: nginx:1.27}]
  volumes:
  - name: own
    ephemeral: {volumeClaimTemplate: {metadata: {labels: {a: b}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
  - {name: csi, csi: {driver: csi.example.com, nodePublishSecretRef: {name: secret}, volumeAttributes: {a: b}}}
  - {name: nfs, nfs: {server: files, path: /export}}
  - {name: host, hostPath: {path: /mnt, type: Directory}}
  - {name: git, gitRepo: {repository: repository, directory: code}}
  - {name: iscsi, iscsi: {targetPortal: "portal:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1, chapAuthSession: true, secretRef: {name: chap}, initiatorName: "iqn.2001-04.com.example:me"}}
  - {name: fc, fc: {targetWWNs: [wwn], lun: 1}}
  - {name: flex, flexVolume: {driver: example.com/disk, options: {a: b}}}
---
apiVersion: v1
kind: Pod
metadata: {name: clouds}
spec:
  automountServiceAccountToken: false
  containers: [{name: web, image: nginx:1.27}]
  volumes:
  - {name: gce, gcePersistentDisk: {pdName: disk, partition: 1}}
  - {name: aws, awsElasticBlockStore: {volumeID: disk, partition: 1}}
  - {name: azure, azureDisk: {diskName: disk, diskURI: "https://example.com/disk.vhd"}}
  - {name: share, azureFile: {secretName: secret, shareName: share}}
  - {name: cinder, cinder: {volumeID: disk, secretRef: {name: secret}}}
  - {name: vsphere, vsphereVolume: {volumePath: disk}}
  - {name: photon, photonPersistentDisk: {pdID: disk}}
  - {name: portworx, portworxVolume: {volumeID: disk}}
  - {name: gluster, glusterfs: {endpoints: gluster, path: disk}}
  - {name: rbd, rbd: {monitors: [monitor], image: disk}}
  - {name: ceph, cephfs: {monitors: [monitor]}}
  - {name: flocker, flocker: {datasetName: disk}}
  - {name: quobyte, quobyte: {registry: "registry:7861", volume: disk, tenant: team}}
  - {name: scaleio, scaleIO: {gateway: gateway, system: system, volumeName: disk, secretRef: {name: secret}}}
  - {name: storageos, storageos: {volumeName: disk, volumeNamespace: team, secretRef: {name: secret}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: debugged
  annotations:
    scheduler.alpha.kubernetes.io/tolerations: '[{"key":"a","operator":"Exists"}]'
    scheduler.alpha.kubernetes.io/critical-pod: ""
    container.apparmor.security.beta.kubernetes.io/web: runtime/default
    container.seccomp.security.alpha.kubernetes.io/web: unconfined
spec:
  priorityClassName: system-cluster-critical
  nodeSelector: {beta.kubernetes.io/os: linux}
  volumes: [{name: scratch, emptyDir: {}}]
  initContainers: [{name: proxy, image: envoy:1, restartPolicy: Always, resources: {requests: {cpu: 10m}}, ports: [{name: http, containerPort: 80}]}]
  containers:
  - name: web
    image: nginx:1.27
    resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}
    resizePolicy: [{resourceName: memory, restartPolicy: NotRequired}]
    ports: [{name: http, containerPort: 80, hostPort: 80}]
    env: [{name: A, value: one}, {name: A, value: $(A)}, {name: A, value: $(A)s}, {name: B, value: two}, {name: B, value: three}]
  ephemeralContainers: [{name: debug, image: busybox, targetContainerName: web, volumeMounts: [{name: scratch, mountPath: /tmp}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: mirror, annotations: {kubernetes.io/config.mirror: hash}}
spec: {nodeName: worker, containers: [{name: web, image: nginx:1.27}]}
