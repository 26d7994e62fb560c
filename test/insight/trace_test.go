package insight

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestATraceCanBeCutToItsEndOrToItsRoot(t *testing.T) {
	// The server reads its journal in batches, and so many pods fill more than one.
	c := given(t, stage.App{Name: "web", Spec: "replicas: 100"}.As("Deployment"))
	web := controlapi.TraceQuery{Resource: kube.Deployments.GroupResource(), Key: kube.Key{Namespace: "default", Name: "web"}}
	whole := testkit.Must(controlapi.Trace(t.Context(), c.Client, web))(t)
	own := slices.DeleteFunc(slices.Clone(whole), func(w controlapi.Write) bool { return w.Kind != kube.Deployments.Name })
	for _, tc := range []struct {
		alone bool
		last  int
		want  []controlapi.Write
	}{
		{false, 1, whole[len(whole)-1:]}, {false, 280, whole[len(whole)-280:]}, {false, len(whole) + 1, whole},
		{true, 0, own}, {true, 2, own[len(own)-2:]},
	} {
		web.Alone, web.Last = tc.alone, tc.last
		if got := testkit.Must(controlapi.Trace(t.Context(), c.Client, web))(t); !reflect.DeepEqual(got, tc.want) {
			t.Errorf("alone %t, last %d: got %d writes, want these %d: %+v", tc.alone, tc.last, len(got), len(tc.want), tc.want)
		}
	}

	web.Alone, web.Last, web.Follow = false, 1, true
	var followed []controlapi.Write
	enough := errors.New("enough")
	err := controlapi.ReadTrace(t.Context(), c.Client, web, func(w controlapi.Write) error {
		followed = append(followed, w)
		if len(followed) > 1 {
			return enough
		}
		testkit.Edit(c, kube.Deployments, "default", "web", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(99)) })
		return nil
	})
	if !errors.Is(err, enough) || followed[0].Revision != whole[len(whole)-1].Revision || followed[1].Summary != "spec.replicas 100 → 99" {
		t.Errorf("following gave %+v, %v", followed, err)
	}

	bad := kube.Request{Path: controlapi.PathTrace, Query: map[string][]string{"last": {"0"}}}
	if _, err := c.Client.Bytes(t.Context(), bad); !apierrors.IsBadRequest(err) {
		t.Errorf("last=0 gave %v", err)
	}
}
