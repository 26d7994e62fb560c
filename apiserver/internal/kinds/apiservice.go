package kinds

import (
	"fmt"
	"time"

	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// APIServices declares the APIService.
var APIServices = resource.Declare(resource.Spec[*apiregistrationv1.APIService]{
	Names:    in(extensions, cluster(apiregistrationv1.SchemeGroupVersion, "APIService", "apiservices")),
	Rules:    resource.Rules{RequireVersion: true, ValidName: pathSegment},
	Default:  apiregistrationv1.SetObjectDefaults_APIService,
	Validate: validate.APIService,
	PrepareCreate: func(o *apiregistrationv1.APIService, now time.Time) {
		if o.Spec.Service == nil {
			local := helper.NewLocalAvailableAPIServiceCondition()
			local.LastTransitionTime.Time = now
			helper.SetAPIServiceCondition(o, local)
		}
	},
	Status: &resource.Status[*apiregistrationv1.APIService]{
		Prepare:  func(o, old *apiregistrationv1.APIService, _ time.Time) { keepMetadata(&o.ObjectMeta, &old.ObjectMeta) },
		Validate: validate.APIServiceStatus,
	},
	Columns: table(
		text("Service", func(o *apiregistrationv1.APIService) string {
			if o.Spec.Service == nil {
				return "Local"
			}
			return o.Spec.Service.Namespace + "/" + o.Spec.Service.Name
		}),
		text("Available", func(o *apiregistrationv1.APIService) string {
			for _, condition := range o.Status.Conditions {
				switch {
				case condition.Type != apiregistrationv1.Available:
				case condition.Status == apiregistrationv1.ConditionTrue || condition.Reason == "":
					return string(condition.Status)
				default:
					return fmt.Sprintf("%s (%s)", condition.Status, condition.Reason)
				}
			}
			return "Unknown"
		}),
	),
})
