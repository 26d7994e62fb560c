apiVersion: v1
kind: Service
metadata: {name: public}
spec:
  type: LoadBalancer
  clusterIP: 10.96.0.50
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
  externalIPs: [192.0.2.1]
  externalTrafficPolicy: Local
  loadBalancerClass: example.com/fast
  loadBalancerSourceRanges: [192.0.2.0/24]
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}
  trafficDistribution: PreferClose
status:
  loadBalancer: {ingress: [{ip: 192.0.2.2, ipMode: Proxy, ports: [{port: 80, protocol: TCP}]}, {hostname: web.example.com}]}
  conditions: [{type: Ready, status: "True", reason: Fine, message: "", lastTransitionTime: "2025-01-01T00:00:00Z"}]
---
apiVersion: v1
kind: Service
metadata: {name: inner, annotations: {service.kubernetes.io/topology-mode: Auto}}
spec: {selector: {app: web}, ports: [{port: 80}], ipFamilies: [IPv4], ipFamilyPolicy: PreferDualStack}
---
apiVersion: v1
kind: Service
metadata: {name: direct}
spec: {clusterIP: None, clusterIPs: [None]}
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: db.example.com}
---
apiVersion: v1
kind: Endpoints
metadata: {name: web}
subsets:
- addresses: [{ip: 10.128.0.2, hostname: web-0, nodeName: worker, targetRef: {kind: Pod, name: web-0}}]
  notReadyAddresses: [{ip: 10.128.0.3}]
  ports: [{name: http, port: 80, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web}
addressType: IPv4
endpoints:
- {addresses: [10.128.0.2], hostname: web-0, nodeName: worker, zone: a, conditions: {ready: true}, hints: {forZones: [{name: a}], forNodes: [{name: worker}]}}
ports: [{name: http, port: 80, appProtocol: http}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: six}
addressType: IPv6
endpoints: [{addresses: ["2001:db8::1"]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: named}
addressType: FQDN
endpoints: [{addresses: [db.example.com]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {kubernetes.io/ingress.class: nginx}}
spec:
  ingressClassName: nginx
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: static}}
  tls: [{hosts: [web.example.com, "*.example.com"], secretName: tls}]
  rules:
  - host: web.example.com
    http:
      paths:
      - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
      - {path: /, pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: http}}}}
  - host: "*.example.com"
    http: {paths: [{path: /a, pathType: Exact, backend: {service: {name: web, port: {number: 80}}}}]}
status: {loadBalancer: {ingress: [{ip: 192.0.2.2, ports: [{port: 80, protocol: TCP}]}, {hostname: web.example.com}]}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: nginx}
spec: {controller: example.com/ingress, parameters: {apiGroup: example.com, kind: Settings, name: main, scope: Namespace, namespace: ingress}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchLabels: {app: web}}
  policyTypes: [Ingress, Egress]
  ingress:
  - from: [{podSelector: {matchLabels: {app: proxy}}, namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}}]
    ports: [{port: http}]
  egress:
  - to: [{ipBlock: {cidr: 10.0.0.0/16, except: [10.0.1.0/24]}}]
    ports: [{protocol: UDP, port: 5000, endPort: 5010}]
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 192.0.2.9}
spec: {parentRef: {group: example.com, resource: gateways, namespace: shop, name: main}}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: more}
spec: {cidrs: ["2001:db8:1::/112"]}
status: {conditions: [{type: Ready, status: "False", reason: Terminating, message: "", lastTransitionTime: "2025-01-01T00:00:00Z"}]}
---
apiVersion: v1
kind: Service
metadata:
  name: annotated
  annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: "192.0.2.0/24, 198.51.100.0/24", service.kubernetes.io/topology-aware-hints: Auto}
spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: exposed}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}
