package validate

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
)

// Limits on a PodProfile, which every kubelet holds against every container.
const (
	maxProfileItems  = 64
	maxServedBody    = 64 << 10
	maxCPUPerRequest = time.Minute
)

// PodProfile checks a PodProfile.
func PodProfile(profile *miniplanev1.PodProfile) field.ErrorList {
	var r report
	spec := &profile.Spec
	r.profileMatch(specPath.Child("match"), &spec.Match)
	r.add(behaviour.ValidateProfile(spec.Behavior, specPath.Child("behavior"))...)
	if at := specPath.Child("serve"); !r.tooMany(at, len(spec.Serve), maxProfileItems) {
		ports := seen[int32]{}
		for i := range spec.Serve {
			unique(&r, at.Index(i).Child("port"), ports, spec.Serve[i].Port)
			r.serve(at.Index(i), &spec.Serve[i])
		}
	}
	if at := specPath.Child("creates"); !r.tooMany(at, len(spec.Creates), maxProfileItems) {
		for i, item := range spec.Creates {
			r.created(at.Index(i), item)
		}
	}
	if len(spec.Behavior)+len(spec.Serve)+len(spec.Creates) == 0 {
		r.required(specPath, "must have an effect: behavior, serve or creates")
	}
	return r.errs
}

func (r *report) profileMatch(at *field.Path, match *miniplanev1.ProfileMatch) {
	r.tooMany(at.Child("images"), len(match.Images), maxProfileItems)
	for i, pattern := range match.Images {
		r.need(at.Child("images").Index(i), pattern, func(pattern string) []string {
			const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789*./:@_-"
			return complain(strings.Trim(pattern, allowed) != "", `must be the name of an image, in which * is any text, such as "*/shop:*"`)
		})
	}
	for i, name := range match.Containers {
		r.need(at.Child("containers").Index(i), name, dnsLabel)
	}
	for i, name := range match.Namespaces {
		r.need(at.Child("namespaces").Index(i), name, dnsLabel)
	}
	r.selector(at.Child("selector"), match.Selector)
}

func (r *report) serve(at *field.Path, serve *miniplanev1.Serve) {
	absolute := func(name string) []string { return complain(!path.IsAbs(name), "must start with /") }
	r.port(at.Child("port"), serve.Port)
	r.tooLong(at.Child("body"), serve.Body, maxServedBody)
	r.may(at.Child("root"), serve.Root, absolute)
	if serve.Body != "" && serve.Root != "" {
		r.forbidden(at.Child("root"), "may not be set together with body")
	}
	for _, name := range slices.Sorted(maps.Keys(serve.Paths)) {
		r.need(at.Child("paths").Key(name), name, absolute)
		r.tooLong(at.Child("paths").Key(name), serve.Paths[name], maxServedBody)
	}
	if cost := serve.CPUPerRequest.Duration; cost < 0 || cost > maxCPUPerRequest {
		r.invalid(at.Child("cpuPerRequest"), cost.String(), "must be from 0s to "+maxCPUPerRequest.String())
	}
	if serve.FailAfter != nil {
		r.duration(at.Child("failAfter"), *serve.FailAfter)
	}
	if serve.Like != "" {
		oneOf(r, at.Child("like"), serve.Like, miniplanev1.LikeNginx, miniplanev1.LikeHTTPD)
	}
	if !serve.SpeaksHTTP() && (serve.CPUPerRequest.Duration > 0 || serve.FailAfter != nil || serve.Like != "") {
		r.required(at.Child("body"), "cpuPerRequest, failAfter and like are about HTTP requests, which need a body, paths or a root")
	}
}

// created checks that an item says which object it is. The rest is checked when the object is made.
func (r *report) created(at *field.Path, item runtime.RawExtension) {
	var o metav1.PartialObjectMetadata
	if err := json.Unmarshal(item.Raw, &o); err != nil {
		r.invalid(at, field.OmitValueType{}, "must be an object with apiVersion, kind and metadata: "+err.Error())
		return
	}
	r.need(at.Child("apiVersion"), o.APIVersion, func(text string) []string {
		version, err := schema.ParseGroupVersion(text)
		bad := err != nil || dnsLabel(version.Version) != nil || version.Group != "" && dnsName(version.Group) != nil
		return complain(bad, `must be a version or group/version, such as "v1" or "apps/v1"`)
	})
	r.need(at.Child("kind"), o.Kind, func(kind string) []string {
		return complain(dnsLabel(strings.ToLower(kind)) != nil, `must be a kind, such as "Secret"`)
	})
	r.need(at.Child("metadata", "name"), o.Name, func(name string) []string {
		name, err := behaviour.ExpandName(name, func(string, string) (string, error) { return "a", nil })
		if err != nil {
			return []string{err.Error()}
		}
		return content.IsPathSegmentName(name)
	})
	r.may(at.Child("metadata", "namespace"), o.Namespace, dnsLabel)
}
