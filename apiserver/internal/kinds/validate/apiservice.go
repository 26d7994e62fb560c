package validate

import (
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"
)

// APIService checks an APIService.
func APIService(service *apiregistrationv1.APIService) field.ErrorList {
	var r report
	spec := &service.Spec
	if want := spec.Version + "." + spec.Group; service.Name != want {
		r.invalid(namePath, service.Name, "must be `spec.version+\".\"+spec.group`: \""+want+`"`)
	}
	if spec.Version != "v1" {
		r.present(specPath.Child("group"), spec.Group)
	}
	r.may(specPath.Child("group"), spec.Group, dnsName)
	r.each(specPath.Child("version"), spec.Version, validation.IsDNS1035Label(spec.Version))
	within(&r, specPath.Child("groupPriorityMinimum"), &spec.GroupPriorityMinimum, 1, 20000)
	within(&r, specPath.Child("versionPriority"), &spec.VersionPriority, 1, 1000)
	if spec.Service == nil {
		return r.errs
	}
	r.present(specPath.Child("service", "namespace"), spec.Service.Namespace)
	r.present(specPath.Child("service", "name"), spec.Service.Name)
	r.port(specPath.Child("service", "port"), ptr.Deref(spec.Service.Port, 443))
	if spec.InsecureSkipTLSVerify && len(spec.CABundle) > 0 {
		r.invalid(specPath.Child("insecureSkipTLSVerify"), true, "may not be true if caBundle is present")
	}
	return r.errs
}
