package admission

// nodeRestriction confines a kubelet that joined to its own nodes, pods and volumes. The rules are in
// package hosts, beside those for what it may read.
func nodeRestriction(c Cluster) plugin {
	return plugin{validate: c.Hosts.Restrict}
}
