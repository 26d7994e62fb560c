package statefulset

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheLastOfTwoTemplatesOfOneNameMakesTheClaim(t *testing.T) {
	template := func(class string) corev1.PersistentVolumeClaim {
		return corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: &class}}
	}
	set := &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{
		Selector: &metav1.LabelSelector{}, VolumeClaimTemplates: []corev1.PersistentVolumeClaim{template("first"), template("last")},
	}}
	claims := missingClaims(set, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web-0"}}, nil)
	if len(claims) != 1 || *claims[0].Spec.StorageClassName != "last" {
		t.Errorf("got %v", claims)
	}
}
