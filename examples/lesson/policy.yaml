apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: customers-only
spec:
  podSelector:
    matchLabels: {app: shop}
  ingress:
  - from:
    - podSelector:
        matchLabels: {role: customer}
