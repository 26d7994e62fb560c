apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: check}
webhooks:
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 5
  clientConfig: {url: "https://127.0.0.1:1/check"}
  rules: [{operations: [CREATE, UPDATE], apiGroups: [example.com], apiVersions: [v1], resources: [gadgets, gadgets/status], scope: Namespaced}]
  namespaceSelector: {matchLabels: {checked: "true"}}
  matchConditions: [{name: named, expression: "object.metadata.name != 'a'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: change}
webhooks:
- name: change.example.com
  admissionReviewVersions: [v1, v1beta1]
  sideEffects: NoneOnDryRun
  reinvocationPolicy: IfNeeded
  clientConfig: {url: "https://127.0.0.1:1/change"}
  rules: [{operations: ["*"], apiGroups: [example.com], apiVersions: ["*"], resources: ["*"]}]
  objectSelector: {matchExpressions: [{key: a, operator: Exists}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: size}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [gadgets], resourceNames: [a]}]
  matchConditions: [{name: named, expression: "object.metadata.name != 'a'"}]
  variables: [{name: size, expression: object.spec.size}]
  validations: [{expression: variables.size < 5, message: too large, messageExpression: "'size is ' + string(variables.size)", reason: Invalid}]
  auditAnnotations: [{key: size, valueExpression: string(variables.size)}]
status: {observedGeneration: 1, typeChecking: {expressionWarnings: [{fieldRef: "spec.validations[0].expression", warning: odd}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: size}
spec:
  policyName: size
  validationActions: [Warn, Audit]
  paramRef: {name: config, namespace: shop, parameterNotFoundAction: Allow}
  matchResources:
    namespaceSelector: {matchLabels: {checked: "true"}}
    excludeResourceRules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [gadgets]}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget, shortNames: [gd], categories: [all]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-validations: [{rule: self.size < 5, message: too large}]
            properties: {size: {type: integer, default: 1}}
