package validate

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"
)

// APIService checks an APIService.
func APIService(service *apiregistrationv1.APIService) field.ErrorList {
	var r report
	spec := &service.Spec
	named := func(at *field.Path, name string) {
		if want := spec.Version + "." + spec.Group; name != "" && name != want && len(content.IsPathSegmentName(name)) == 0 {
			r.invalid(at, name, fmt.Sprintf("must be `spec.version+\".\"+spec.group`: %q", want))
		}
	}
	named(field.NewPath("metadata", "generateName"), service.GenerateName)
	named(namePath, service.Name)
	if spec.Group != "" {
		r.each(specPath.Child("group"), spec.Group, validation.IsDNS1123Subdomain(spec.Group))
	} else if spec.Version != "v1" {
		r.required(specPath.Child("group"), "only v1 may have an empty group and it better be legacy kube")
	}
	r.each(specPath.Child("version"), spec.Version, validation.IsDNS1035Label(spec.Version))
	priority := func(name string, value, most int32) {
		if value <= 0 || value > most {
			r.invalid(specPath.Child(name), value, fmt.Sprint("must be positive and less than ", most))
		}
	}
	priority("groupPriorityMinimum", spec.GroupPriorityMinimum, 20000)
	priority("versionPriority", spec.VersionPriority, 1000)
	if spec.Service == nil {
		if len(spec.CABundle) > 0 {
			r.invalid(specPath.Child("caBundle"), fmt.Sprint(len(spec.CABundle), " bytes"), "local APIServices may not have a caBundle")
		}
		if spec.InsecureSkipTLSVerify {
			r.invalid(specPath.Child("insecureSkipTLSVerify"), true, "local APIServices may not have insecureSkipTLSVerify")
		}
		return r.errs
	}
	r.present(specPath.Child("service", "namespace"), spec.Service.Namespace)
	r.present(specPath.Child("service", "name"), spec.Service.Name)
	port := ptr.Deref(spec.Service.Port, 443)
	if complaints := validation.IsValidPortNum(int(port)); len(complaints) > 0 {
		r.invalid(specPath.Child("service", "port"), port, "port is not valid: "+strings.Join(complaints, ", "))
	}
	if spec.InsecureSkipTLSVerify && len(spec.CABundle) > 0 {
		r.invalid(specPath.Child("insecureSkipTLSVerify"), true, "may not be true if caBundle is present")
	}
	return r.errs
}

// APIServiceStatus checks a write to an APIService's status.
func APIServiceStatus(service, _ *apiregistrationv1.APIService) field.ErrorList {
	var r report
	known := []apiregistrationv1.ConditionStatus{apiregistrationv1.ConditionTrue, apiregistrationv1.ConditionFalse, apiregistrationv1.ConditionUnknown}
	for i, condition := range service.Status.Conditions {
		if !slices.Contains(known, condition.Status) {
			r.add(field.NotSupported(statusPath.Child("conditions").Index(i).Child("status"), condition.Status, known))
		}
	}
	return r.errs
}
