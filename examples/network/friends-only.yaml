# Only pods with the label friend=true may connect to the pod web.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: friends-only
spec:
  podSelector:
    matchLabels: {run: web}
  ingress:
  - from:
    - podSelector:
        matchLabels: {friend: "true"}
