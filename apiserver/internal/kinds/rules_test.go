package kinds

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"
)

// These are the rules that the differential test does not reach.

func wantFault(t *testing.T, errs field.ErrorList, words string) {
	t.Helper()
	if errs == nil || !strings.Contains(errs.ToAggregate().Error(), words) {
		t.Errorf("got %v, want a fault with %q", errs, words)
	}
}

func TestAClaimsParametersMayBeWrittenAnewButNotChanged(t *testing.T) {
	claim := func(parameters string) *resourcev1.ResourceClaim {
		opaque := &resourcev1.OpaqueDeviceConfiguration{Parameters: runtime.RawExtension{Raw: []byte(parameters)}}
		o := &resourcev1.ResourceClaim{}
		o.Spec.Devices.Config = []resourcev1.DeviceClaimConfiguration{{DeviceConfiguration: resourcev1.DeviceConfiguration{Opaque: opaque}}}
		return o
	}
	old := claim(`{"b": 1, "a": 2}`)
	if errs := ResourceClaims.ValidateUpdate(claim(`{"a":2,"b":1}`), old); errs != nil {
		t.Error(errs)
	}
	wantFault(t, ResourceClaims.ValidateUpdate(claim(`{"a":2,"b":2}`), old), "immutable")
}

func TestTheStatusOfASigningRequestCantDecideOnIt(t *testing.T) {
	pending, approved := &signingRequest{}, &signingRequest{}
	approved.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: "True"}}
	status := CertificateSigningRequests.Status
	for words, write := range map[string][2]*signingRequest{"may not add": {approved, pending}, "may not remove": {pending, approved}} {
		o := write[0].DeepCopy()
		status.Prepare(o, write[1], time.Time{})
		wantFault(t, status.Validate(o, write[1]), words)
	}
}

func TestAnnotationsThatStandForNumbersMustBeNumbers(t *testing.T) {
	metadata := metav1.ObjectMeta{Annotations: map[string]string{appsv1.DeprecatedTemplateGeneration: "x", appsv1.DeprecatedRollbackTo: "x"}}
	set, deployment := &appsv1.DaemonSet{ObjectMeta: metadata}, &appsv1.Deployment{ObjectMeta: metadata}
	DaemonSets.Default(set)
	DaemonSets.PrepareCreate(set, time.Time{})
	wantFault(t, DaemonSets.Validate(set), "must be an integer")
	Deployments.Default(deployment)
	wantFault(t, Deployments.Validate(deployment), "must be an integer")
}

func TestTheTwoMandatoryFlowSchemasHaveFixedSpecs(t *testing.T) {
	for _, fixed := range bootstrap.MandatoryFlowSchemas {
		schema := fixed.DeepCopy()
		if errs := FlowSchemas.Validate(schema); errs != nil {
			t.Error(errs)
		}
		schema.Spec.MatchingPrecedence = 77
		wantFault(t, FlowSchemas.Validate(schema), "must equal the fixed value")
	}
	level := bootstrap.MandatoryPriorityLevelConfigurationCatchAll.DeepCopy()
	level.Spec.Limited.LendablePercent = new(int32(7))
	wantFault(t, PriorityLevels.Validate(level), "must equal the fixed value")
}
