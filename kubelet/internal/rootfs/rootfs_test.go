package rootfs

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/kubelet/internal/toolbox"
	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

func TestUserOf(t *testing.T) {
	for _, tc := range []struct {
		image, ofPod, own string
		want              User
	}{
		{"busybox", "", "", User{}},
		{"curlimages/curl", "", "", User{UID: 100, GID: 101}},
		{"curlimages/curl", "runAsUser: 0", "", User{}},
		{"busybox", "runAsUser: 1000", "", User{UID: 1000}},
		{"nginx", "runAsUser: 1000", "runAsUser: 101", User{UID: 101, GID: 101}},
		{"shop", "runAsNonRoot: true", "", User{UID: standIn, GID: standIn}},
		{"busybox", "runAsGroup: 3, fsGroup: 2, supplementalGroups: [4, 2]", "", User{GID: 3, Groups: []int{2, 4}}},
		{"busybox", "", "capabilities: {drop: [ALL], add: [CHOWN]}", User{Dropped: vfs.CapDACOverride | vfs.CapFowner}},
		{"busybox", "", "capabilities: {drop: [ALL]}, privileged: true", User{}},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict([]byte("spec: {securityContext: {"+tc.ofPod+"}, containers: [{securityContext: {"+tc.own+"}}]}"), &pod); err != nil {
			t.Fatal(err)
		}
		if got := UserOf(&pod, &pod.Spec.Containers[0], toolbox.Of(tc.image)); !reflect.DeepEqual(got, tc.want) {
			t.Errorf("%s, %s, %s: got %+v, want %+v", tc.image, tc.ofPod, tc.own, got, tc.want)
		}
	}
}

func TestOfNode(t *testing.T) {
	for name, want := range map[string]bool{"/": true, "/var": true, "/var/log/pods": true, "/etc/../proc": true, "/mnt/data": false, "/var/lib/shop": false, "/etcd": false} {
		if got := ofNode(name); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
