package bootstrap

import (
	"crypto/sha256"
	"encoding/base32"
	"os"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	flowdefaults "k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
)

// bareObjects are what upstream's apiserver makes for its own use. We have none for them, but a suite may count them.
func (c Cluster) bareObjects(now time.Time) (objects []object) {
	if !c.Bare {
		return nil
	}
	for _, level := range slices.Concat(flowdefaults.MandatoryPriorityLevelConfigurations, flowdefaults.SuggestedPriorityLevelConfigurations) {
		objects = append(objects, object{kinds.PriorityLevels, level.DeepCopy()})
	}
	for _, schema := range slices.Concat(flowdefaults.MandatoryFlowSchemas, flowdefaults.SuggestedFlowSchemas) {
		schema = schema.DeepCopy()
		schema.Status.Conditions = []flowcontrolv1.FlowSchemaCondition{{
			Type: flowcontrolv1.FlowSchemaConditionDangling, Status: flowcontrolv1.ConditionFalse, Reason: "Found", LastTransitionTime: metav1.NewTime(now),
			Message: `This FlowSchema references the PriorityLevelConfiguration object named "` + schema.Spec.PriorityLevelConfiguration.Name + `" and it exists`,
		}}
		objects = append(objects, object{kinds.FlowSchemas, schema})
	}
	return append(objects, identityLease(now))
}

func identityLease(now time.Time) object {
	host, _ := os.Hostname() // it may as well be empty
	sum := sha256.Sum256([]byte(host))
	name := "apiserver-" + strings.ToLower(base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(sum[:16]))
	labels := map[string]string{"apiserver.kubernetes.io/identity": "kube-apiserver"}
	if len(validation.IsValidLabelValue(host)) == 0 {
		labels[corev1.LabelHostname] = host
	}
	return object{kinds.Leases, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name, Labels: labels},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new(name + "_" + string(uuid.NewUUID())), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NewMicroTime(now)),
		},
	}}
}
