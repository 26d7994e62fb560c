package podenv

import (
	"context"
	"fmt"
	"maps"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Files maps relative paths to contents.
type Files map[string][]byte

// Projections returns the sources of a volume whose files come from the API, and nil for any other.
func Projections(volume *corev1.Volume) []corev1.VolumeProjection {
	switch {
	case volume.Projected != nil:
		return append([]corev1.VolumeProjection{}, volume.Projected.Sources...)
	case volume.ConfigMap != nil:
		v := volume.ConfigMap
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: v.LocalObjectReference, Items: v.Items, Optional: v.Optional,
		}}}
	case volume.Secret != nil:
		v := volume.Secret
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.SecretName}, Items: v.Items, Optional: v.Optional,
		}}}
	case volume.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}}}
	}
	return nil
}

// Project returns the files of one source as they are now. A token is left to Token.
func (r *Reader) Project(ctx context.Context, source *corev1.VolumeProjection) (Files, error) {
	switch {
	case source.ConfigMap != nil:
		data, err := r.configMap(ctx, source.ConfigMap.Name, source.ConfigMap.Optional, true)
		if err != nil {
			return nil, err
		}
		return pickItems(data, source.ConfigMap.Items, source.ConfigMap.Optional, "configmap references non-existent config key")
	case source.Secret != nil:
		data, err := r.secret(ctx, source.Secret.Name, source.Secret.Optional)
		if err != nil {
			return nil, err
		}
		return pickItems(data, source.Secret.Items, source.Secret.Optional, "references non-existent secret key")
	case source.DownwardAPI != nil:
		files := Files{}
		for _, item := range source.DownwardAPI.Items {
			if item.FieldRef != nil {
				files[item.Path] = []byte(r.field(item.FieldRef.FieldPath))
			} else if item.ResourceFieldRef != nil {
				files[item.Path] = []byte(r.resource("", item.ResourceFieldRef))
			}
		}
		return files, nil
	}
	return nil, nil
}

// ProjectConfigMap returns those of a source's files that one version of its ConfigMap has.
func ProjectConfigMap(configMap *corev1.ConfigMap, source *corev1.ConfigMapProjection) Files {
	files, _ := pickItems(dataOf(configMap, true), source.Items, new(true), "") // what is optional never fails
	return files
}

// ProjectSecret is ProjectConfigMap for a Secret.
func ProjectSecret(secret *corev1.Secret, source *corev1.SecretProjection) Files {
	files, _ := pickItems(secret.Data, source.Items, new(true), "")
	return files
}

func pickItems(data map[string][]byte, items []corev1.KeyToPath, optional *bool, missingKey string) (Files, error) {
	if len(items) == 0 {
		return maps.Clone(data), nil
	}
	files := Files{}
	for _, item := range items {
		if content, ok := data[item.Key]; ok {
			files[item.Path] = content
		} else if !isSet(optional) {
			return nil, fmt.Errorf("%s: %s", missingKey, item.Key)
		}
	}
	return files, nil
}

// Token asks for a token of the pod's service account that is bound to the pod.
func (r *Reader) Token(ctx context.Context, source *corev1.ServiceAccountTokenProjection) (Files, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: source.ExpirationSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: kube.Pods.Name, Name: r.Pod.Name, UID: r.Pod.UID},
	}}
	if source.Audience != "" {
		request.Spec.Audiences = []string{source.Audience}
	}
	path := kube.ServiceAccounts.Path(r.key(r.Pod.Spec.ServiceAccountName), "token")
	var granted authenticationv1.TokenRequest
	if err := r.client.Do(ctx, kube.Request{Method: http.MethodPost, Path: path, Object: request}, &granted); err != nil {
		return nil, err
	}
	return Files{source.Path: []byte(granted.Status.Token)}, nil
}
