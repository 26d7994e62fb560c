package admission

// policyParams lets users give a policy only the params that they may read. The rules are in package policy.
func policyParams(c Cluster) plugin {
	return plugin{validate: c.Policies.CheckRights}
}
