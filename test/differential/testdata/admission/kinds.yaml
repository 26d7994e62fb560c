# A policy for the ConfigMaps of a case, and its binding.
rule:
  plural: validatingadmissionpolicies
  cluster: true
  object:
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    spec:
      validations: [{expression: "false"}]
      matchConstraints:
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $ns}}
        resourceRules: [{operations: ["*"], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
bind:
  plural: validatingadmissionpolicybindings
  cluster: true
  object: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, spec: {policyName: $ns-a, validationActions: [Deny]}}
# A pod that the level restricted admits.
safepod:
  plural: pods
  object:
    apiVersion: v1
    kind: Pod
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers: [{name: c, image: "nginx:1", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
thing: {plural: things, object: {apiVersion: $ns.example.com/v1, kind: Thing}}
oldthing: {plural: things, object: {apiVersion: $ns.example.com/v1beta1, kind: Thing}}
binding: {plural: bindings, object: {apiVersion: v1, kind: Binding, target: {name: n1}}}
localreview: {plural: localsubjectaccessreviews, object: {apiVersion: authorization.k8s.io/v1, kind: LocalSubjectAccessReview, spec: {user: u, resourceAttributes: {namespace: $ns}}}}
