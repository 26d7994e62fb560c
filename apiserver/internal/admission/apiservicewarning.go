package admission

// apiServiceWarning tells a client that the APIService which it writes will be skipped, and why.
func apiServiceWarning(c Cluster) plugin {
	return plugin{validate: c.Aggregator.Warn}
}
