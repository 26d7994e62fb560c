package api

import (
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// A new cluster's objects are stored without validation, so each is sent again here as a create.
func TestTheFirstObjectsAreValid(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: cluster.NoNodes, Controllers: "-*"})
	for _, path := range strings.Fields(`v1/namespaces v1/configmaps v1/endpoints discovery.k8s.io/v1/endpointslices scheduling.k8s.io/v1/priorityclasses
		networking.k8s.io/v1/servicecidrs networking.k8s.io/v1/ipaddresses rbac.authorization.k8s.io/v1/roles rbac.authorization.k8s.io/v1/rolebindings
		rbac.authorization.k8s.io/v1/clusterroles rbac.authorization.k8s.io/v1/clusterrolebindings`) {
		path = strings.Replace("/apis/"+path, "/apis/v1", "/api/v1", 1)
		list := testkit.Must(kube.JSON[unstructured.UnstructuredList](t.Context(), c.Client, kube.Request{Path: path}))(t)
		if len(list.Items) == 0 {
			t.Errorf("%s is empty", path)
		}
		for _, o := range list.Items {
			o.SetResourceVersion("")
			resource := o.GroupVersionKind().GroupVersion().WithResource(path[strings.LastIndex(path, "/")+1:])
			_, err := c.Client.Bytes(t.Context(), kube.Request{
				Method: http.MethodPost, Path: kube.Path(resource, kube.Key{Namespace: o.GetNamespace()}),
				Body: testkit.Must(o.MarshalJSON())(t), ContentType: runtime.ContentTypeJSON,
			})
			if err == nil || !strings.HasSuffix(err.Error(), "already exists") {
				t.Errorf("%s %s: %v", o.GetKind(), o.GetName(), err)
			}
		}
	}
}

func TestTheApiserversOwnEndpointsComeBack(t *testing.T) {
	s := stage.New(t)
	stage.Remove(s, kube.EndpointSlices, "kubernetes")
	stage.Change(s, kube.Endpoints, "kubernetes", func(o *corev1.Endpoints) { o.Subsets = nil })
	s.Skip(10 * time.Second)
	s.Want("addresses", len(stage.Get(s, kube.Endpoints, "kubernetes").Subsets), "1")
	s.Want("slices", stage.Names(stage.All(s, kube.EndpointSlices)), "[kubernetes]")
}

func TestAServicesAddressIsAnIPAddressWithinAServiceCIDR(t *testing.T) {
	s := stage.New(t)
	const api = "networking.k8s.io/v1"
	service := func(name, address string) string {
		return stage.Object("v1", "Service", name, "spec: {clusterIP: "+address+", ports: [{port: 80}]}")
	}
	addresses := func() []string { return stage.Names(testkit.List(s, kube.IPAddresses, "", "")) }
	s.WantRefusal(service("a", "10.97.0.5"), "the provided network does not match the current range")
	s.Apply(stage.Object(api, "ServiceCIDR", "more", "spec: {cidrs: [10.97.0.0/24]}"))
	s.Apply(stage.Object(api, "IPAddress", "10.97.0.9", "spec: {parentRef: {resource: gateways, name: a}}"))
	s.WantRefusal(service("a", "10.97.0.9"), "provided IP is already allocated")

	testkit.Check(t, s.Cluster.Cluster.ApplyYAML(t.Context(), service("a", "10.97.0.5")))
	s.Want("its owner, at once", testkit.Get(s, kube.IPAddresses, "", "10.97.0.5").Spec.ParentRef.Name, "a")
	testkit.Delete(s, kube.IPAddresses, "", "10.97.0.5", metav1.DeleteOptions{})
	testkit.Delete(s, kube.ServiceCIDRs, "", "more", metav1.DeleteOptions{})
	s.Skip(time.Minute)
	s.Want("addresses", addresses(), "[10.96.0.1 10.97.0.5 10.97.0.9]")
	s.Want("the range", testkit.Get(s, kube.ServiceCIDRs, "", "more").Status.Conditions[0].Reason, "Terminating")
	s.WantRefusal(service("b", "10.97.0.6"), "the provided network does not match the current range")

	testkit.Delete(s, kube.Services, metav1.NamespaceDefault, "a", metav1.DeleteOptions{})
	s.Want("addresses, at once", addresses(), "[10.96.0.1 10.97.0.9]")
	s.Settle()
	s.Want("ranges", stage.Names(testkit.List(s, kube.ServiceCIDRs, "", "")), "[kubernetes]")
}
