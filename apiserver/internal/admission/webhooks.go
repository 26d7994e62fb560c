package admission

// mutatingAdmissionWebhook calls the webhooks of the MutatingWebhookConfigurations.
func mutatingAdmissionWebhook(c Cluster) plugin {
	return plugin{mutate: unlessEssential(c.Webhooks.Mutate)}
}

// validatingAdmissionWebhook calls the webhooks of the ValidatingWebhookConfigurations.
func validatingAdmissionWebhook(c Cluster) plugin {
	return plugin{validate: unlessEssential(c.Webhooks.Validate)}
}
