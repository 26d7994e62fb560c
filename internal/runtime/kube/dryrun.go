package kube

import (
	"context"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DryCreate returns what Create would store, and stores nothing.
func (r Resource[T]) DryCreate(ctx context.Context, o T) (T, error) {
	request := r.creation(o)
	request.Query = url.Values{"dryRun": {metav1.DryRunAll}}
	return r.call(ctx, request)
}
