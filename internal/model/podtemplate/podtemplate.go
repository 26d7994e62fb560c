// Package podtemplate compares pod templates, and has them in ControllerRevisions in the form that `kubectl rollout` reads.
package podtemplate

import (
	"encoding/json"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// HashLabel has the hash of a StatefulSet's revision. That of a DaemonSet's is in the label that its pods have.
const HashLabel = "controller.kubernetes.io/hash"

// patch is a revision's data: the strategic merge patch that brings its template back.
type patch struct {
	Spec struct {
		Template struct {
			Directive              string `json:"$patch"`
			corev1.PodTemplateSpec `json:",inline"`
		} `json:"template"`
	} `json:"spec"`
}

// Of returns the template that a revision holds.
func Of(revision *appsv1.ControllerRevision) (*corev1.PodTemplateSpec, error) {
	var content patch
	if err := json.Unmarshal(revision.Data.Raw, &content); err != nil {
		return nil, fmt.Errorf("ControllerRevision %s holds no pod template: %w", revision.Name, err)
	}
	return &content.Spec.Template.PodTemplateSpec, nil
}

// Data returns the data of a revision that holds a template. It orders the keys as kubectl does, which
// compares the data byte by byte to tell whether a rollback has anything to do.
func Data(template *corev1.PodTemplateSpec) ([]byte, error) {
	var content patch
	content.Spec.Template.Directive, content.Spec.Template.PodTemplateSpec = "replace", *template
	generic, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&content)
	if err != nil {
		return nil, err
	}
	return json.Marshal(generic)
}

// EqualButForHash reports whether two templates differ in nothing but the label that a Deployment gives its sets.
func EqualButForHash(a, b corev1.PodTemplateSpec) bool {
	templates := [...]corev1.PodTemplateSpec{a, b}
	for i := range templates {
		templates[i].Labels = maps.Clone(templates[i].Labels)
		delete(templates[i].Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	}
	// As a rule they are the same byte for byte, which is ten times as quick to find.
	return wire.Equal(&templates[0], &templates[1]) || equality.Semantic.DeepEqual(&templates[0], &templates[1])
}
