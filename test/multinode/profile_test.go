package multinode

import (
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// createsAsThePod checks that a compute node makes a profile's objects with the pod's rights. The node
// itself may create no Secret, and its connections present its certificate.
func createsAsThePod(api *testkit.API, node string) {
	api.T.Helper()
	apply(api, stage.Profile("maker", "match: {images: [maker]}, creates: [{apiVersion: v1, kind: Secret, metadata: {name: made}}]")+
		stage.Object("v1", "ServiceAccount", "maker", "")+stage.MayCreate("maker", "secrets")+
		stage.App{Name: "maker", Image: "maker", PodSpec: "serviceAccountName: maker, nodeName: " + node}.Pod("maker"))
	await(api.T, "the Secret is made", func() bool { return testkit.Exists(api, kube.Secrets, "default", "made") }, "true")
	api.Minictl("delete", "pod", "maker")
}
