apiVersion: authorization.k8s.io/v1
kind: SubjectAccessReview
spec:
  user: jane
  resourceAttributes:
    {verb: list, resource: pods, namespace: rich, fieldSelector: {requirements: [{key: a, operator: In, values: [b]}]}, labelSelector: {rawSelector: a=b}}
---
apiVersion: authorization.k8s.io/v1
kind: LocalSubjectAccessReview
spec: {user: jane, resourceAttributes: {verb: get, resource: pods, name: web, namespace: rich}}
---
apiVersion: authorization.k8s.io/v1
kind: SelfSubjectAccessReview
spec: {nonResourceAttributes: {verb: get, path: /healthz}}
---
apiVersion: authorization.k8s.io/v1
kind: SelfSubjectRulesReview
spec: {namespace: rich}
---
apiVersion: authentication.k8s.io/v1
kind: TokenReview
spec: {token: text, audiences: [vault]}
