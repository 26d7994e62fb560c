package admission

// validatingAdmissionPolicy enforces the ValidatingAdmissionPolicies. The rules are in package policy.
func validatingAdmissionPolicy(c Cluster) plugin {
	return plugin{validate: unlessEssential(c.Policies.Validate)}
}
