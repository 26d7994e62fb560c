package auth

import (
	"crypto/subtle"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

var bootstrapGroup = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$`) })

// bootstrapUser returns the user of a token ID.SECRET that a Secret in kube-system describes, or nil.
func (a *Authenticator) bootstrapUser(token string) *request.User {
	id, password, _ := strings.Cut(token, ".")
	if len(id) != 6 || len(password) != 16 || strings.Trim(id+password, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return nil
	}
	secret, ok := registry.Cached[*corev1.Secret](a.registry, kinds.Secrets, kube.Key{Namespace: metav1.NamespaceSystem, Name: "bootstrap-token-" + id})
	if !ok || secret.DeletionTimestamp != nil || secret.Type != corev1.SecretTypeBootstrapToken || string(secret.Data["token-id"]) != id ||
		subtle.ConstantTimeCompare(secret.Data["token-secret"], []byte(password)) != 1 || string(secret.Data["usage-bootstrap-authentication"]) != "true" {
		return nil
	}
	if text := string(secret.Data["expiration"]); text != "" {
		if end, err := time.Parse(time.RFC3339, text); err != nil || end.Before(time.Now()) {
			return nil
		}
	}
	groups := []string{"system:bootstrappers"}
	if extra := string(secret.Data["auth-extra-groups"]); extra != "" {
		for group := range strings.SplitSeq(extra, ",") {
			if !bootstrapGroup().MatchString(group) {
				return nil
			}
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return &request.User{Name: "system:bootstrap:" + id, Groups: append(slices.Compact(groups), request.Authenticated)}
}
