// Package certificates sees CertificateSigningRequests through: it approves kubelets' requests that RBAC
// allows, answers approved requests to the built-in signers, and deletes old ones. The apiserver holds the
// key, and does the signing.
package certificates

import (
	"context"
	"net/http"
	"net/url"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/signer"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

type (
	request  = certificatesv1.CertificateSigningRequest
	requests = kube.CachedClient[*request]
)

// follow calls reconcile for each request that exists, whenever it changes.
func follow(r *runner.Runner, reconcile func(context.Context, requests, *request) (time.Duration, error)) {
	const workers = 4
	all := runner.CachedClient(r, kube.CertificateSigningRequests)
	runner.Follow(r.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		if one, ok := all.Get(key); ok {
			return reconcile(ctx, all, one)
		}
		return 0, nil
	}), all)
}

func withCondition(one *request, kind certificatesv1.RequestConditionType, reason, message string, now time.Time) *request {
	one = one.DeepCopy()
	one.Status.Conditions = append(one.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastUpdateTime: metav1.NewTime(now),
	})
	return one
}

// RegisterSigning adds the built-in signers.
func RegisterSigning(r *runner.Runner) {
	follow(r, func(ctx context.Context, all requests, one *request) (time.Duration, error) {
		if !signer.Due(one) {
			return 0, nil
		}
		if _, refusal := signer.Accept(&one.Spec); refusal != nil {
			_, err := all.UpdateStatus(ctx, withCondition(one, certificatesv1.CertificateFailed, "SignerValidationFailure", refusal.Error(), r.Clock.Now()))
			return 0, err
		}
		certificate, err := kube.JSON[string](ctx, r.Client, kube.Request{
			Method: http.MethodPost, Path: controlapi.PathCertificate, Query: url.Values{"name": {one.Name}},
		})
		if err != nil {
			return 0, err
		}
		signed := one.DeepCopy()
		signed.Status.Certificate = []byte(certificate)
		_, err = all.UpdateStatus(ctx, signed)
		return 0, err
	})
}

// RegisterApproving adds the controller that approves a kubelet's client certificate, if whoever asked may have one.
func RegisterApproving(r *runner.Runner) {
	follow(r, func(ctx context.Context, all requests, one *request) (time.Duration, error) {
		if one.Spec.SignerName != certificatesv1.KubeAPIServerClientKubeletSignerName || len(one.Status.Certificate) > 0 ||
			signer.Has(one, certificatesv1.CertificateApproved) || signer.Has(one, certificatesv1.CertificateDenied) {
			return 0, nil
		}
		asked, refusal := signer.Accept(&one.Spec)
		if refusal != nil {
			return 0, nil //nolint:nilerr // it is left to a person
		}
		for _, way := range []struct {
			applies              bool
			subresource, message string
		}{
			{one.Spec.Username == asked.Subject.CommonName, "selfnodeclient", "Auto approving self kubelet client certificate after SubjectAccessReview."},
			{true, "nodeclient", "Auto approving kubelet client certificate after SubjectAccessReview."},
		} {
			if !way.applies {
				continue
			}
			allowed, err := requesterMay(ctx, r.Client, &one.Spec, way.subresource)
			if allowed {
				_, err = all.Update(ctx, withCondition(one, certificatesv1.CertificateApproved, "AutoApproved", way.message, r.Clock.Now()), "approval")
			}
			if allowed || err != nil {
				return 0, err
			}
		}
		return r.UntilTick(time.Minute, 0), nil // the right may yet be granted
	})
}

func requesterMay(ctx context.Context, client *kube.Client, spec *certificatesv1.CertificateSigningRequestSpec, subresource string) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: spec.Username, UID: spec.UID, Groups: spec.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "create", Group: certificatesv1.GroupName, Resource: kube.CertificateSigningRequests.Resource, Subresource: subresource,
		},
	}}
	for key, values := range spec.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	review, err := kube.For(client, kube.SubjectAccessReviews).Create(ctx, review)
	return err == nil && review.Status.Allowed, err
}

// RegisterCleaner adds the controller that deletes requests an hour after their answer, or after a day without one.
func RegisterCleaner(r *runner.Runner) {
	follow(r, func(ctx context.Context, all requests, one *request) (time.Duration, error) {
		end := endOf(one)
		if end.IsZero() {
			return 0, nil
		}
		if left := end.Sub(r.Clock.Now()); left > 0 {
			return left, nil
		}
		return 0, all.Delete(ctx, one, metav1.DeleteOptions{})
	})
}

// endOf returns the zero time for a request that waits for its signer.
func endOf(one *request) time.Time {
	if len(one.Status.Conditions) == 0 {
		return one.CreationTimestamp.Add(24 * time.Hour)
	}
	for _, c := range one.Status.Conditions {
		issued := c.Type == certificatesv1.CertificateApproved && len(one.Status.Certificate) > 0
		if (issued || c.Type == certificatesv1.CertificateDenied || c.Type == certificatesv1.CertificateFailed) && !c.LastUpdateTime.IsZero() {
			return c.LastUpdateTime.Add(time.Hour)
		}
	}
	return time.Time{}
}
