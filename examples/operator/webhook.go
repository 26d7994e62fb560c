package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func requireTag(_ context.Context, request admission.Request) admission.Response {
	var site Website
	if err := json.Unmarshal(request.Object.Raw, &site); err != nil {
		return admission.Denied(err.Error())
	}
	if !strings.Contains(site.Spec.Image, ":") {
		return admission.Denied(fmt.Sprintf("the image %s must have a tag", site.Spec.Image))
	}
	return admission.Allowed("")
}
