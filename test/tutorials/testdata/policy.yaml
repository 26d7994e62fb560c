apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: members-only}
spec:
  podSelector: {matchLabels: {app: web}}
  ingress:
  - from: [{podSelector: {matchLabels: {member: "yes"}}}]
