package apiserver

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
)

// componentStatuses is the old way of asking whether etcd is well. Its one object says what check does.
func componentStatuses(check func(context.Context) error) rest.Endpoint {
	names := resource.Names{Version: "v1", Kind: "ComponentStatus", Plural: "componentstatuses", ShortNames: []string{"cs"}, Verbs: []string{"get", "list"}}
	return rest.Endpoint{Names: names, Handle: func(c *rest.Call) error {
		c.Warn("v1 ComponentStatus is deprecated in v1.19+")
		health := corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionTrue, Message: "ok"}
		if err := check(c.Context()); err != nil {
			health = corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionFalse, Error: err.Error()}
		}
		etcd := corev1.ComponentStatus{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: names.Kind}, ObjectMeta: metav1.ObjectMeta{Name: "etcd-0"},
			Conditions: []corev1.ComponentCondition{health},
		}
		switch {
		case c.Verb == "list":
			return c.Reply(http.StatusOK, &corev1.ComponentStatusList{
				TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ComponentStatusList"}, Items: []corev1.ComponentStatus{etcd},
			})
		case c.Name != etcd.Name:
			return apierrors.NewNotFound(names.GroupResource(), c.Name)
		}
		return c.Reply(http.StatusOK, &etcd)
	}}
}
