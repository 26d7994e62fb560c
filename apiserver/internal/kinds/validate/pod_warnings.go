package validate

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
)

// PodWarnings points out what is allowed in a new pod, but deprecated or likely a mistake.
func PodWarnings(pod *corev1.Pod) []string {
	var w warnings
	w.hostName(pod.Name, "the Pod's hostname")
	w.pod(nil, pod.Annotations, &pod.Spec)
	return w
}

// PodStatusWarnings points out addresses in an odd form.
func PodStatusWarnings(pod *corev1.Pod) []string {
	var w warnings
	for i, address := range pod.Status.PodIPs {
		w.ip(statusPath.Child("podIPs").Index(i).Child("ip"), address.IP)
	}
	for i, address := range pod.Status.HostIPs {
		w.ip(statusPath.Child("hostIPs").Index(i).Child("ip"), address.IP)
	}
	return w
}

// TemplateWarnings is PodWarnings for the template at a path, which may be nil.
func TemplateWarnings(template *corev1.PodTemplateSpec, path ...string) []string {
	var w warnings
	if template != nil {
		w.pod(field.NewPath(path[0], path[1:]...), template.Annotations, &template.Spec)
	}
	return w
}

func (w *warnings) pod(root *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	at := root.Child("spec")
	w.placement(at, spec)
	w.podAnnotations(root, annotations, spec)
	for i := range spec.Volumes {
		w.volume(at.Child("volumes").Index(i), &spec.Volumes[i])
	}
	aliases, secrets := seen[string]{}, seen[string]{}
	for i, alias := range spec.HostAliases {
		if aliases.again(alias.IP) {
			w.add(at.Child("hostAliases").Index(i).Child("ip"), fmt.Sprintf("duplicate ip %q", alias.IP))
		}
		w.ip(at.Child("hostAliases").Index(i).Child("ip"), alias.IP)
	}
	for i, secret := range spec.ImagePullSecrets {
		if secrets.again(secret.Name) {
			w.add(at.Child("imagePullSecrets").Index(i).Child("name"), fmt.Sprintf("duplicate name %q", secret.Name))
		}
		if secret.Name == "" {
			w.add(at.Child("imagePullSecrets").Index(i).Child("name"), `invalid empty name ""`)
		}
	}
	w.wholeBytes(at.Child("overhead"), spec.Overhead, corev1.ResourceMemory, corev1.ResourceEphemeralStorage)
	for c, at := range containersOf(spec, at) {
		w.wholeBytes(at.Child("resources", "limits"), c.Resources.Limits, corev1.ResourceMemory, corev1.ResourceEphemeralStorage)
		w.wholeBytes(at.Child("resources", "requests"), c.Resources.Requests, corev1.ResourceMemory, corev1.ResourceEphemeralStorage)
		w.variables(at.Child("env"), c.Env)
	}
	w.ports(at, spec)
	if ptr.Deref(spec.TerminationGracePeriodSeconds, 0) < 0 {
		w.add(at.Child("terminationGracePeriodSeconds"), "must be >= 0; negative values are invalid and will be treated as 1")
	}
	for i, server := range ptr.Deref(spec.DNSConfig, corev1.PodDNSConfig{}).Nameservers {
		w.ip(at.Child("dnsConfig", "nameservers").Index(i), server)
	}
}

func (w *warnings) placement(at *field.Path, spec *corev1.PodSpec) {
	const matchesNone = "a null labelSelector results in matching no pod"
	w.nodeLabelKeys(at.Child("nodeSelector"), spec.NodeSelector)
	for i, spread := range spec.TopologySpreadConstraints {
		at := at.Child("topologySpreadConstraints").Index(i)
		w.nodeLabel(at.Child("topologyKey"), spread.TopologyKey)
		if spread.LabelSelector == nil {
			w.add(at.Child("labelSelector"), matchesNone)
		}
	}
	if spec.Affinity == nil {
		return
	}
	nodes, nodesAt := ptr.Deref(spec.Affinity.NodeAffinity, corev1.NodeAffinity{}), at.Child("affinity", "nodeAffinity")
	for i, term := range ptr.Deref(nodes.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms {
		w.nodeTerm(nodesAt.Child(requiredTerms, "nodeSelectorTerms").Index(i), term)
	}
	for i, term := range nodes.PreferredDuringSchedulingIgnoredDuringExecution {
		at := nodesAt.Child(preferredTerms).Index(i).Child("preference")
		w.nodeTerm(at, term.Preference)
		for j, rule := range term.Preference.MatchExpressions {
			for k, value := range rule.Values {
				for _, complaint := range validation.IsValidLabelValue(value) {
					w.add(at.Child("matchExpressions").Index(j).Child("values").Index(k), value+" is invalid, "+complaint)
				}
			}
		}
	}
	pods := func(at *field.Path, affinity *corev1.PodAffinity) {
		if affinity == nil {
			return
		}
		for i, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if term.LabelSelector == nil {
				w.add(at.Child(requiredTerms).Index(i).Child("labelSelector"), matchesNone)
			}
		}
		for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
			if term.PodAffinityTerm.LabelSelector == nil {
				w.add(at.Child(preferredTerms).Index(i).Child("podAffinityTerm", "labelSelector"), matchesNone)
			}
		}
	}
	pods(at.Child("affinity", "podAffinity"), spec.Affinity.PodAffinity)
	pods(at.Child("affinity", "podAntiAffinity"), (*corev1.PodAffinity)(spec.Affinity.PodAntiAffinity))
}

func (w *warnings) podAnnotations(root *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	if len(annotations) == 0 {
		return
	}
	const useSeccomp = `non-functional in v1.27+; use the "seccompProfile" field instead`
	warn := func(key, advice string, unless bool) {
		if _, ok := annotations[key]; ok && !unless {
			w.add(root.Child("metadata", "annotations").Key(key), advice)
		}
	}
	warn("scheduler.alpha.kubernetes.io/critical-pod", `non-functional in v1.16+; use the "priorityClassName" field instead`, false)
	warn("security.alpha.kubernetes.io/sysctls", `non-functional in v1.11+; use the "sysctls" field instead`, false)
	warn("security.alpha.kubernetes.io/unsafe-sysctls", `non-functional in v1.11+; use the "sysctls" field instead`, false)
	warn(podSeccompKey, useSeccomp, spec.SecurityContext.SeccompProfile != nil)
	for c := range containersOf(spec, nil) {
		own := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
		warn(seccompKeyPrefix+c.Name, useSeccomp, own.SeccompProfile != nil)
	}
	if root != nil {
		w.appArmor(root, annotations, spec)
	}
}

// AppArmorWarnings points out a new pod's annotations that are about to be copied to fields.
func AppArmorWarnings(pod *corev1.Pod) []string {
	var w warnings
	if len(pod.Annotations) > 0 && ptr.Deref(pod.Spec.OS, corev1.PodOS{}).Name != corev1.Windows {
		w.appArmor(nil, pod.Annotations, &pod.Spec)
	}
	return w
}

func (w *warnings) appArmor(root *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	for c := range containersOf(spec, nil) {
		key := appArmorKeyPrefix + c.Name
		annotated := defaults.AppArmorProfile(annotations[key])
		needless := annotated != nil && reflect.DeepEqual(annotated, spec.SecurityContext.AppArmorProfile)
		if _, ok := annotations[key]; ok && !needless && (c.SecurityContext == nil || c.SecurityContext.AppArmorProfile == nil) {
			w.add(root.Child("metadata", "annotations").Key(key), `deprecated since v1.30; use the "appArmorProfile" field instead`)
		}
	}
}

func (w *warnings) volume(at *field.Path, v *corev1.Volume) {
	w.removedPlugins(at, choice{"photonPersistentDisk", v.PhotonPersistentDisk != nil}, choice{"gitRepo", v.GitRepo != nil},
		choice{"scaleIO", v.ScaleIO != nil}, choice{"flocker", v.Flocker != nil}, choice{"storageOS", v.StorageOS != nil}, choice{"quobyte", v.Quobyte != nil},
		choice{"glusterfs", v.Glusterfs != nil}, choice{"cephfs", v.CephFS != nil}, choice{"rbd", v.RBD != nil})
	if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
		w.claimSpec(at.Child("ephemeral", "volumeClaimTemplate", "spec"), &v.Ephemeral.VolumeClaimTemplate.Spec)
	}
	switch {
	case v.ConfigMap != nil:
		w.overlaps(v.Name, fmt.Sprintf("ConfigMap %q", v.ConfigMap.Name), keyPaths(v.ConfigMap.Items, ""), nil)
	case v.Secret != nil:
		w.overlaps(v.Name, fmt.Sprintf("Secret %q", v.Secret.SecretName), keyPaths(v.Secret.Items, ""), nil)
	case v.DownwardAPI != nil:
		w.overlaps(v.Name, "DownwardAPI", fieldPaths(v.DownwardAPI.Items, ""), nil)
	case v.Projected != nil:
		w.projected(v.Name, v.Projected.Sources)
	}
}

// filePath is a file of a volume, and where it comes from if the volume has many sources.
type filePath struct{ path, source string }

func (f filePath) String() string {
	if f.source == "" {
		return fmt.Sprintf("%q", f.path)
	}
	return fmt.Sprintf("%q (%s)", f.path, f.source)
}

func keyPaths(files []corev1.KeyToPath, source string) (paths []filePath) {
	for _, file := range files {
		paths = append(paths, filePath{file.Path, source})
	}
	return paths
}

func fieldPaths(files []corev1.DownwardAPIVolumeFile, source string) (paths []filePath) {
	for _, file := range files {
		paths = append(paths, filePath{file.Path, source})
	}
	return paths
}

func (w *warnings) projected(volume string, sources []corev1.VolumeProjection) {
	var all []filePath
	for _, p := range sources {
		var paths []filePath
		switch {
		case p.ConfigMap != nil:
			paths = keyPaths(p.ConfigMap.Items, fmt.Sprintf("ConfigMap %q", p.ConfigMap.Name))
		case p.Secret != nil:
			paths = keyPaths(p.Secret.Items, fmt.Sprintf("Secret %q", p.Secret.Name))
		case p.DownwardAPI != nil:
			paths = fieldPaths(p.DownwardAPI.Items, "DownwardAPI")
		case p.ServiceAccountToken != nil:
			paths = []filePath{{p.ServiceAccountToken.Path, "ServiceAccountToken"}}
		case p == corev1.VolumeProjection{}:
			*w = append(*w, fmt.Sprintf("volume %q (Projected) has no sources provided", volume))
		}
		all = w.overlaps(volume, "Projected", paths, all)
	}
}

// overlaps warns of files that are, or lie in, earlier ones. It returns them all.
func (w *warnings) overlaps(volume, kind string, files, earlier []filePath) []filePath {
	for _, file := range files {
		file.path = strings.TrimRight(file.path, "/")
		for _, other := range earlier {
			if strings.HasPrefix(file.path+"/", other.path+"/") || strings.HasPrefix(other.path+"/", file.path+"/") {
				*w = append(*w, fmt.Sprintf("volume %q (%s): overlapping paths: %s with %s", volume, kind, file, other))
			}
		}
		earlier = append(earlier, file)
	}
	return earlier
}

func (w *warnings) variables(at *field.Path, variables []corev1.EnvVar) {
	names := seen[string]{}
	for i, env := range variables {
		if !names.again(env.Name) {
			continue
		}
		// A definition that adds to the earlier one is there on purpose.
		if earlier := "$(" + env.Name + ")"; env.Value == earlier || !strings.Contains(env.Value, earlier) {
			w.add(at.Index(i), fmt.Sprintf("hides previous definition of %q, which may be dropped when using apply", env.Name))
		}
	}
}

func (w *warnings) ports(at *field.Path, spec *corev1.PodSpec) {
	type declared struct {
		corev1.ContainerPort
		at *field.Path
	}
	var earlier []declared
	for c, at := range containersOf(spec, at) {
		for i, port := range c.Ports {
			at := at.Child("ports").Index(i)
			if port.HostIP != "" && port.HostPort == 0 {
				w.add(at, fmt.Sprintf("hostIP set without hostPort: %s", describePort(port)))
			}
			for _, other := range earlier {
				switch {
				case other.ContainerPort.ContainerPort != port.ContainerPort || other.Protocol != port.Protocol:
				case port.HostIP == other.HostIP && port.HostPort == other.HostPort:
					w.add(at, "duplicate port definition with "+other.at.String())
				case port.HostPort == 0 || other.HostPort == 0:
					w.add(at, "overlapping port definition with "+other.at.String())
				case port.HostPort == other.HostPort && (port.HostIP == "") != (other.HostIP == ""):
					w.add(at, "dangerously ambiguous port definition with "+other.at.String())
				}
			}
			if j := slices.IndexFunc(earlier, func(other declared) bool { return port.Name != "" && other.Name == port.Name }); j >= 0 {
				w.add(at, fmt.Sprintf("duplicate port name %q with %s, services and probes that select ports by name will use %[2]s", port.Name, earlier[j].at))
			}
			earlier = append(earlier, declared{port, at})
		}
	}
}

func describePort(port corev1.ContainerPort) string {
	return fmt.Sprintf("{Name:%s HostPort:%d ContainerPort:%d Protocol:%s HostIP:%s}", port.Name, port.HostPort, port.ContainerPort, port.Protocol, port.HostIP)
}
