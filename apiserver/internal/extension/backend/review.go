package backend

// ReviewVersion returns the version in which a webhook is asked: the first of those that it lists which
// we know. The two have the same fields.
func ReviewVersion(accepted []string) string {
	for _, version := range accepted {
		if version == "v1" || version == "v1beta1" {
			return version
		}
	}
	return "v1" // validation sees to it that there is one
}
