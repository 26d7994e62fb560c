package profiles

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// checkAccess returns why a container's real program could not ask the apiserver.
func (p *Profiles) checkAccess(ctx context.Context, pod *corev1.Pod, container string) error {
	if !mountsToken(pod, containerOf(pod, container)) {
		return errors.New("it mounts no token of its service account (see automountServiceAccountToken)")
	}
	outcome, err := p.walk(ctx, pod, netpath.Attempt{To: netpath.APIServer, Protocol: corev1.ProtocolTCP})
	if err == nil && outcome.Result == netpath.Dropped {
		return fmt.Errorf("a NetworkPolicy or its node's fault keeps it from the apiserver at %s", netpath.APIServer)
	}
	return asked(err)
}

// walk follows a pod's connection. A host that joined is shown no policies, and asks the apiserver.
func (p *Profiles) walk(ctx context.Context, pod *corev1.Pod, attempt netpath.Attempt) (netpath.Outcome, error) {
	if !p.joined {
		cluster := netpath.NewCached(p.r.Caches)
		if err := cluster.Fill(ctx); err != nil {
			return netpath.Outcome{}, err
		}
		return netpath.Walk(cluster, pod, attempt), nil
	}
	body, err := json.Marshal(attempt)
	if err != nil {
		return netpath.Outcome{}, err
	}
	return kube.JSON[netpath.Outcome](ctx, p.r.Client, kube.Request{
		Method: http.MethodPost, Path: controlapi.PathWalk, Query: url.Values{"namespace": {pod.Namespace}, "name": {pod.Name}},
		Body: body, ContentType: runtime.ContentTypeJSON,
	})
}

// mountsToken reports whether a container has a projected token, or any volume where clients look for one.
func mountsToken(pod *corev1.Pod, container *corev1.Container) bool {
	isToken := func(source corev1.VolumeProjection) bool { return source.ServiceAccountToken != nil }
	return slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool {
		return path.Clean(m.MountPath) == "/var/run/secrets/kubernetes.io/serviceaccount" || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.Name == m.Name && v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, isToken)
		})
	})
}
