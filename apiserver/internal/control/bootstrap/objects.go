package bootstrap

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/registry/allocate"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/model/servicerange"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

var systemNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}

func namespaces() (objects []object) {
	for _, name := range systemNamespaces {
		objects = append(objects, object{kinds.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}})
	}
	return objects
}

func priorityClasses() (objects []object) {
	for scope, value := range map[string]int32{"cluster": 2000000000, "node": 2000001000} {
		objects = append(objects, object{kinds.PriorityClasses, &schedulingv1.PriorityClass{
			ObjectMeta: metav1.ObjectMeta{Name: "system-" + scope + "-critical"}, Value: value,
			Description: "For the pods that a " + scope + " cannot do without.",
		}})
	}
	return objects
}

func (c Cluster) rolesAndBindings() (objects []object) {
	if c.WithoutRoles {
		return nil
	}
	for _, role := range slices.Concat(userRoles(), componentRoles(), controllerRoles(), namespaceRoles(), routeRoles(), partRoles()) {
		if c.Bare && role.aggregated {
			role.rules = nil
		}
		if !c.Bare || !strings.HasPrefix(role.name, identity.Prefix) {
			objects = append(objects, role.objects()...)
		}
	}
	return objects
}

func ownService(labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: controlapi.OwnService, Labels: labels}
}

func (c Cluster) kubernetesService() object {
	address, port := c.Services.APIAddress().String(), cmp.Or(c.Address.Port(), netpath.APIServer.Port())
	return object{kinds.Services, &corev1.Service{
		ObjectMeta: ownService(map[string]string{"component": "apiserver", "provider": "kubernetes"}),
		Spec: corev1.ServiceSpec{
			ClusterIP: address, ClusterIPs: []string{address},
			Ports: []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(int32(port))}},
		},
	}}
}

func (c Cluster) kubernetesAddress() object {
	return object{kinds.IPAddresses, allocate.IPAddressOf(c.Services.APIAddress().String(), kube.KeyOf(c.kubernetesService()))}
}

// descriptions are the objects by which the apiserver tells others about itself.
func (c Cluster) descriptions(now time.Time) []object {
	system := func(name string, data map[string]string) object {
		return object{kinds.ConfigMaps, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}, Data: data}}
	}
	ready := servicerange.Ready()
	ready.LastTransitionTime = metav1.NewTime(now)
	if c.Bare {
		ready.Message = "Kubernetes default Service CIDR is ready"
	}
	cidr := &networkingv1.ServiceCIDR{
		ObjectMeta: metav1.ObjectMeta{Name: servicerange.DefaultName},
		Spec:       networkingv1.ServiceCIDRSpec{CIDRs: c.Services.CIDRs()},
		Status:     networkingv1.ServiceCIDRStatus{Conditions: []metav1.Condition{ready}},
	}
	if !c.Bare {
		cidr.Finalizers = []string{servicerange.Finalizer}
	}
	objects := append(c.endpoints(), object{kinds.ServiceCIDRs, cidr},
		system("kube-apiserver-legacy-service-account-token-tracking", map[string]string{"since": now.UTC().Format(time.DateOnly)}))
	if len(c.Authentication) > 0 {
		objects = append(objects, system(extensionAuthentication, c.Authentication))
	}
	return objects
}

// endpoints are those of the Service kubernetes.
func (c Cluster) endpoints() []object {
	if !c.Address.Addr().IsValid() {
		return nil
	}
	address, port := c.Address.Addr().String(), int32(c.Address.Port())
	return []object{
		{kinds.Endpoints, &corev1.Endpoints{
			ObjectMeta: ownService(map[string]string{discoveryv1.LabelSkipMirror: "true"}),
			Subsets: []corev1.EndpointSubset{{
				Addresses: []corev1.EndpointAddress{{IP: address}},
				Ports:     []corev1.EndpointPort{{Name: "https", Port: port, Protocol: corev1.ProtocolTCP}},
			}},
		}},
		{kinds.EndpointSlices, &discoveryv1.EndpointSlice{
			ObjectMeta:  ownService(map[string]string{discoveryv1.LabelServiceName: controlapi.OwnService}),
			AddressType: discoveryv1.AddressType(servicerange.FamilyOf(c.Address.Addr())),
			Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
			Ports:       []discoveryv1.EndpointPort{{Name: new("https"), Port: new(port), Protocol: new(corev1.ProtocolTCP)}},
		}},
	}
}

// extensionAuthentication is the ConfigMap from which an APIService's server learns whom to believe about a request's user.
const extensionAuthentication = "extension-apiserver-authentication"

func (c Cluster) defaultObjects(r *registry.Registry) (objects []object) {
	if !c.Bare && c.Dump == nil {
		objects = append(objects, object{kinds.Nodes, machine.ControlNode(c.ControlNode)})
	}
	if c.WithoutNodes || c.Dump != nil && r.Table(kinds.StorageClasses).Len() > 0 {
		return objects
	}
	return append(objects, object{kinds.StorageClasses, &storagev1.StorageClass{
		ObjectMeta:           metav1.ObjectMeta{Name: miniplanev1.DefaultStorageClass, Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner:          miniplanev1.FolderProvisioner,
		VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowVolumeExpansion: new(false),
	}})
}
