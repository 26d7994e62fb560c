package admission

// rbacEscalation lets users grant only what they hold themselves. The rules are in package rbac.
func rbacEscalation(c Cluster) plugin {
	return plugin{validate: c.Roles.PreventEscalation}
}
