package api

import (
	"fmt"
)

const (
	policies       = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
	policyBindings = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
)

func policy(name, resource, more string) string {
	return fmt.Sprintf(`{metadata: {name: %s}, spec: {matchConstraints: {resourceRules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: [%q]}]}, %s}}`,
		name, resource, more)
}

func binding(name, action, more string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {policyName: %[1]s, validationActions: [%s], %s}}", name, action, more)
}
