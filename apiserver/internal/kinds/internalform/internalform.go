// Package internalform writes values as upstream's apiserver prints its internal types, with every field under its
// Go name. That form shows in errors, which test suites match on.
package internalform

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/diff"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/later"
)

// Of returns the JSON of a struct of the API, or of a list of them. Any other value is returned as it is.
func Of(value any) any {
	t := reflect.TypeOf(value)
	for t != nil && (t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice) {
		t = t.Elem()
	}
	if t == nil || !isAPIStruct(t) {
		return value
	}
	var out bytes.Buffer
	show(&out, reflect.ValueOf(value))
	return json.RawMessage(out.Bytes())
}

// Diff returns the lines in which two values differ.
func Diff[T any](old, value T) string { return diff.Diff(Of(old), Of(value)) }

func isAPIStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && strings.HasPrefix(t.PkgPath(), "k8s.io/api/")
}

func show(out *bytes.Buffer, v reflect.Value) {
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		show(out, v.Elem())
	case v.Kind() == reflect.Slice && v.Len() > 0 && isAPIStruct(v.Type().Elem()):
		out.WriteByte('[')
		for i := range v.Len() {
			show(out, v.Index(i))
			out.WriteByte(',')
		}
		closeWith(out, ']')
	case isAPIStruct(v.Type()):
		out.WriteByte('{')
		showFields(out, v)
		closeWith(out, '}')
	default:
		data, _ := json.Marshal(v.Interface()) // it was decoded from the same
		out.Write(data)
	}
}

func closeWith(out *bytes.Buffer, bracket byte) {
	out.Truncate(len(bytes.TrimSuffix(out.Bytes(), []byte(","))))
	out.WriteByte(bracket)
}

func showFields(out *bytes.Buffer, v reflect.Value) {
	for _, name := range fieldOrder(v.Type()) {
		declared, _ := v.Type().FieldByName(name)
		value := v.FieldByName(name)
		if spec, ok := v.Interface().(corev1.PodSpec); ok && name == "SecurityContext" {
			out.WriteString(`"SecurityContext":{`)
			showFields(out, reflect.ValueOf(hostNamespaces{spec.HostNetwork, spec.HostPID, spec.HostIPC, spec.ShareProcessNamespace, spec.HostUsers}))
			if spec.SecurityContext != nil {
				showFields(out, value.Elem())
			}
			closeWith(out, '}')
			out.WriteByte(',')
			continue
		}
		switch {
		case !declared.Anonymous:
			out.WriteString(`"` + name + `":`)
			show(out, value)
			out.WriteByte(',')
		case isAPIStruct(declared.Type):
			showFields(out, value)
		default: // metadata, which keeps its JSON names
			if data, _ := json.Marshal(value.Interface()); len(data) > len("{}") {
				out.Write(data[1 : len(data)-1])
				out.WriteByte(',')
			}
		}
	}
}

// hostNamespaces are the fields of a pod's spec that upstream keeps in its security context.
type hostNamespaces struct {
	HostNetwork, HostPID, HostIPC    bool
	ShareProcessNamespace, HostUsers *bool
}

func fieldOrder(t reflect.Type) (names []string) {
	if order, ok := reordered[t.Name()]; ok {
		return strings.Fields(order)
	}
	for field := range t.Fields() {
		if !later.Added(t, field) {
			names = append(names, field.Name)
		}
	}
	return names
}

// reordered are the types whose internal form has its fields in another order.
var reordered = map[string]string{
	"PodSpec": `Volumes InitContainers Containers EphemeralContainers RestartPolicy TerminationGracePeriodSeconds ActiveDeadlineSeconds
		DNSPolicy NodeSelector ServiceAccountName AutomountServiceAccountToken NodeName SecurityContext ImagePullSecrets Hostname Subdomain
		SetHostnameAsFQDN Affinity SchedulerName Tolerations HostAliases PriorityClassName Priority PreemptionPolicy DNSConfig ReadinessGates
		RuntimeClassName Overhead EnableServiceLinks TopologySpreadConstraints OS SchedulingGates ResourceClaims Resources HostnameOverride`,
	"PodSecurityContext": `SELinuxOptions WindowsOptions RunAsUser RunAsGroup RunAsNonRoot SupplementalGroups SupplementalGroupsPolicy FSGroup
		FSGroupChangePolicy Sysctls SeccompProfile AppArmorProfile SELinuxChangePolicy`,
	"VolumeSource": `HostPath EmptyDir GCEPersistentDisk AWSElasticBlockStore GitRepo Secret NFS ISCSI Glusterfs PersistentVolumeClaim RBD Quobyte
		FlexVolume Cinder CephFS Flocker DownwardAPI FC AzureFile ConfigMap VsphereVolume AzureDisk PhotonPersistentDisk Projected PortworxVolume
		ScaleIO StorageOS CSI Ephemeral Image`,
	"PersistentVolumeSource": `GCEPersistentDisk AWSElasticBlockStore HostPath Glusterfs NFS RBD Quobyte ISCSI FlexVolume Cinder CephFS FC Flocker
		AzureFile VsphereVolume AzureDisk PhotonPersistentDisk PortworxVolume ScaleIO Local StorageOS CSI`,
}
