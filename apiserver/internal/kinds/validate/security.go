package validate

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	nodesysctl "k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"
)

// pattern compiles an expression on first use, which most clusters never come to.
func pattern(expression string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
	return func(text string) bool { return compiled().MatchString(text) }
}

func (r *report) id(at *field.Path, id *int64) { within(r, at, id, 0, math.MaxInt32) }

func (r *report) podSecurity(specAt *field.Path, spec *corev1.PodSpec) {
	security, at := spec.SecurityContext, specAt.Child("securityContext")
	r.id(at.Child("runAsUser"), security.RunAsUser)
	r.id(at.Child("runAsGroup"), security.RunAsGroup)
	r.id(at.Child("fsGroup"), security.FSGroup)
	for i := range security.SupplementalGroups {
		r.id(at.Child("supplementalGroups").Index(i), &security.SupplementalGroups[i])
	}
	if spec.HostPID && ptr.Deref(spec.ShareProcessNamespace, false) {
		r.invalid(at.Child("shareProcessNamespace"), true, "ShareProcessNamespace and HostPID cannot both be enabled")
	}
	r.sysctls(at.Child("sysctls"), spec)
	oneOfIfSet(r, at.Child("fsGroupChangePolicy"), security.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	oneOfIfSet(r, at.Child("supplementalGroupsPolicy"), security.SupplementalGroupsPolicy, corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	oneOfIfSet(r, at.Child("seLinuxChangePolicy"), security.SELinuxChangePolicy, corev1.SELinuxChangePolicyRecursive)
	r.seccomp(at.Child("seccompProfile"), security.SeccompProfile)
	r.appArmor(at.Child("appArmorProfile"), security.AppArmorProfile)
	r.windowsOptions(at.Child("windowsOptions"), security.WindowsOptions)
	r.hostProcesses(specAt, spec)
	r.userNamespace(specAt, spec)
	r.operatingSystem(specAt, spec)
}

const sysctlName = `^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$`

var isSysctl = pattern(sysctlName)

func (r *report) sysctls(at *field.Path, spec *corev1.PodSpec) {
	names := seen[string]{}
	for i, sysctl := range spec.SecurityContext.Sysctls {
		at, again := at.Index(i).Child("name"), names.again(sysctl.Name)
		switch {
		case sysctl.Name == "":
			r.required(at, "")
		case len(sysctl.Name) > 253 || !isSysctl(sysctl.Name):
			r.invalid(at, sysctl.Name, "must have at most 253 characters and match regex "+sysctlName)
		case again:
			r.add(field.Duplicate(at, sysctl.Name))
		}
		switch namespace, _, _ := nodesysctl.GetNamespace(sysctl.Name); {
		case spec.HostNetwork && namespace == nodesysctl.NetNamespace:
			r.invalid(at, sysctl.Name, "may not be specified when 'hostNetwork' is true")
		case spec.HostIPC && namespace == nodesysctl.IPCNamespace:
			r.invalid(at, sysctl.Name, "may not be specified when 'hostIPC' is true")
		}
	}
}

func (r *report) containerSecurity(at *field.Path, security *corev1.SecurityContext, spec *corev1.PodSpec) {
	r.id(at.Child("runAsUser"), security.RunAsUser)
	r.id(at.Child("runAsGroup"), security.RunAsGroup)
	oneOfIfSet(r, at.Child("procMount"), security.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	if ptr.Deref(security.ProcMount, "") == corev1.UnmaskedProcMount && ptr.Deref(spec.HostUsers, true) {
		r.invalid(at.Child("procMount"), security.ProcMount, "`hostUsers` must be false to use `Unmasked`")
	}
	r.seccomp(at.Child("seccompProfile"), security.SeccompProfile)
	r.appArmor(at.Child("appArmorProfile"), security.AppArmorProfile)
	r.windowsOptions(at.Child("windowsOptions"), security.WindowsOptions)
	if ptr.Deref(security.AllowPrivilegeEscalation, true) {
		return
	}
	if ptr.Deref(security.Privileged, false) {
		r.invalid(at, security, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
	}
	if security.Capabilities != nil && slices.Contains(security.Capabilities.Add, "CAP_SYS_ADMIN") {
		r.invalid(at, security, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN")
	}
}

func (r *report) userNamespace(at *field.Path, spec *corev1.PodSpec) {
	if ptr.Deref(spec.HostUsers, true) {
		return
	}
	const detail = "when `hostUsers` is false"
	r.noneOf(at, detail, choice{"hostNetwork", spec.HostNetwork}, choice{"HostPID", spec.HostPID}, choice{"HostIPC", spec.HostIPC})
	for c, at := range containersOf(spec, at) {
		r.noneOf(at, detail, choice{"volumeDevices", len(c.VolumeDevices) > 0})
	}
}

// operatingSystem forbids the fields that are the other system's.
func (r *report) operatingSystem(at *field.Path, spec *corev1.PodSpec) {
	if spec.OS == nil {
		return
	}
	pod := spec.SecurityContext
	switch spec.OS.Name {
	case "":
		r.required(at.Child("os", "name"), "")
	case corev1.Linux:
		const detail = "windows options cannot be set for a linux pod"
		r.noneOf(at.Child("securityContext"), detail, choice{"windowsOptions", pod.WindowsOptions != nil})
		for c, at := range containersOf(spec, at) {
			r.noneOf(at.Child("securityContext"), detail, choice{"windowsOptions", c.SecurityContext != nil && c.SecurityContext.WindowsOptions != nil})
		}
	case corev1.Windows:
		const detail = "cannot be set for a windows pod"
		r.noneOf(at, detail, choice{"hostUsers", spec.HostUsers != nil}, choice{"hostPID", spec.HostPID}, choice{"hostIPC", spec.HostIPC},
			choice{"shareProcessNamespace", spec.ShareProcessNamespace != nil})
		r.noneOf(at.Child("securityContext"), detail, choice{"appArmorProfile", pod.AppArmorProfile != nil}, choice{"seLinuxOptions", pod.SELinuxOptions != nil},
			choice{"seccompProfile", pod.SeccompProfile != nil}, choice{"fsGroup", pod.FSGroup != nil}, choice{"fsGroupChangePolicy", pod.FSGroupChangePolicy != nil},
			choice{"sysctls", len(pod.Sysctls) > 0}, choice{"runAsUser", pod.RunAsUser != nil}, choice{"runAsGroup", pod.RunAsGroup != nil},
			choice{"supplementalGroups", pod.SupplementalGroups != nil}, choice{"supplementalGroupsPolicy", pod.SupplementalGroupsPolicy != nil},
			choice{"seLinuxChangePolicy", pod.SELinuxChangePolicy != nil})
		for c, at := range containersOf(spec, at) {
			s := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
			r.noneOf(at.Child("securityContext"), detail, choice{"appArmorProfile", s.AppArmorProfile != nil}, choice{"seLinuxOptions", s.SELinuxOptions != nil},
				choice{"seccompProfile", s.SeccompProfile != nil}, choice{"capabilities", s.Capabilities != nil},
				choice{"readOnlyRootFilesystem", s.ReadOnlyRootFilesystem != nil}, choice{"privileged", s.Privileged != nil},
				choice{"allowPrivilegeEscalation", s.AllowPrivilegeEscalation != nil}, choice{"procMount", s.ProcMount != nil},
				choice{"runAsUser", s.RunAsUser != nil}, choice{"runAsGroup", s.RunAsGroup != nil})
		}
	default:
		oneOf(r, at.Child("os"), spec.OS.Name, corev1.Linux, corev1.Windows)
	}
}

func (r *report) hostProcesses(at *field.Path, spec *corev1.PodSpec) {
	hostProcess := func(options *corev1.WindowsSecurityContextOptions) *bool {
		return ptr.Deref(options, corev1.WindowsSecurityContextOptions{}).HostProcess
	}
	pod := hostProcess(spec.SecurityContext.WindowsOptions)
	var some, others bool
	for c, at := range containersOf(spec, at) {
		own := hostProcess(ptr.Deref(c.SecurityContext, corev1.SecurityContext{}).WindowsOptions)
		if pod != nil && own != nil && *pod != *own {
			r.invalid(at.Child("securityContext", "windowsOptions", "hostProcess"), *own,
				fmt.Sprintf("pod hostProcess value must be identical if both are specified, was %t", *pod))
		}
		is := ptr.Deref(own, ptr.Deref(pod, false))
		some, others = some || is, others || !is
	}
	if some && others {
		r.invalid(at, "", "If pod contains any hostProcess containers then all containers must be HostProcess containers")
	}
	if some && !spec.HostNetwork {
		r.invalid(at.Child("hostNetwork"), false, "hostNetwork must be true if pod contains any hostProcess containers")
	}
}

const (
	netBIOSName   = `^[^\\/:\*\?"<>|\.][^\\/:\*\?"<>|]{0,14}$`
	windowsDomain = `^[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?(?:\.[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?)*$`
)

var isNetBIOSName, isWindowsDomain, hasControl = pattern(netBIOSName), pattern(windowsDomain), pattern(`[[:cntrl:]]`)

func (r *report) windowsOptions(at *field.Path, options *corev1.WindowsSecurityContextOptions) {
	if options == nil {
		return
	}
	r.ifSet(at.Child("gmsaCredentialSpecName"), options.GMSACredentialSpecName, dnsName)
	r.ifSet(at.Child("gmsaCredentialSpec"), options.GMSACredentialSpec, func(spec string) []string {
		return append(complain(spec == "", "gmsaCredentialSpec cannot be an empty string"), complain(len(spec) > 64<<10, "gmsaCredentialSpec size must be under 64 KiB")...)
	})
	r.ifSet(at.Child("runAsUserName"), options.RunAsUserName, windowsUser)
}

func windowsUser(name string) []string {
	const notInNames = `"/\:;|=,+*?<>@[]`
	switch {
	case name == "":
		return []string{"runAsUserName cannot be an empty string"}
	case hasControl(name):
		return []string{"runAsUserName cannot contain control characters"}
	case strings.Count(name, `\`) > 1:
		return []string{"runAsUserName cannot contain more than one backslash"}
	}
	domain, user, hasDomain := strings.Cut(name, `\`)
	if !hasDomain {
		domain, user = "", name
	}
	return slices.Concat(
		complain(len(domain) >= 256, "runAsUserName's Domain length must be under 256 characters"),
		complain(hasDomain && !isNetBIOSName(domain) && !isWindowsDomain(domain), "runAsUserName's Domain doesn't match the NetBios nor the DNS format"),
		complain(user == "", "runAsUserName's User cannot be empty"),
		complain(len(user) > 104, "runAsUserName's User length must not be longer than 104 characters"),
		complain(user != "" && strings.Trim(user, ". ") == "", "runAsUserName's User cannot contain only periods or spaces"),
		complain(strings.ContainsAny(user, notInNames), "runAsUserName's User cannot contain the following characters: "+notInNames),
	)
}
