package rest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/later"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// Decode reads the body as an object of a kind.
func (c *Call) Decode(kind schema.GroupVersionKind, into runtime.Object) error {
	data, err := c.Body()
	if err != nil {
		return err
	}
	if err := c.decode(data, kind, into, nil); err != nil {
		return err
	}
	c.showBody(kind, into)
	return nil
}

// showBody gives the audit log a request's object.
func (c *Call) showBody(kind schema.GroupVersionKind, o runtime.Object) {
	if c.Witness != nil {
		o = o.DeepCopyObject()
		o.GetObjectKind().SetGroupVersionKind(kind)
		c.Witness.Decoded(o)
	}
}

func (c *Call) decode(data []byte, kind schema.GroupVersionKind, into runtime.Object, custom *resource.Custom) error {
	message, protobuf := into.(wire.Message)
	var complaints []string
	var err error
	switch media := c.mediaType(); {
	case media == runtime.ContentTypeProtobuf && protobuf:
		return decodeProtobuf(data, kind, into, message)
	case media == runtime.ContentTypeYAML:
		data, complaints, err = yamlToJSON(data)
	case media == runtime.ContentTypeJSON:
		data = bytes.TrimPrefix(data, byteOrderMark)
		err = checkDepth(data)
	case protobuf:
		err = unsupportedMedia(runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf)
	default:
		err = unsupportedMedia(runtime.ContentTypeJSON, runtime.ContentTypeYAML)
	}
	if err != nil {
		return err
	}
	more, err := decodeJSON(data, kind, into, custom)
	if err == nil {
		err = c.applyFieldValidation(append(complaints, more...))
	}
	return undecodable(kind, err)
}

func undecodable(kind schema.GroupVersionKind, err error) error {
	if err == nil || apierrors.ReasonForError(err) != metav1.StatusReasonUnknown {
		return err
	}
	return apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %s: %v", kind.Kind, kind.Version, kind.Kind, err))
}

func decodeProtobuf(data []byte, kind schema.GroupVersionKind, into runtime.Object, message wire.Message) error {
	envelope, err := wire.OpenEnvelope(data)
	if err == nil {
		err = message.Unmarshal(envelope.Raw)
	}
	if err == nil {
		into.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(envelope.APIVersion, envelope.Kind))
		err = checkKind(into, kind)
	}
	return undecodable(kind, err)
}

// decodeJSON fills an object, and returns its unknown and repeated fields as complaints.
func decodeJSON(data []byte, kind schema.GroupVersionKind, into runtime.Object, custom *resource.Custom) (complaints []string, err error) {
	var strict []error
	u, untyped := into.(*unstructured.Unstructured)
	if untyped {
		strict, err = kjson.UnmarshalStrict(data, &u.Object)
		if err == nil && (u.GetKind() == "" || u.GetAPIVersion() == "") {
			err = errors.New("Object 'Kind' or 'apiVersion' is missing")
		} else if err == nil && u.GetKind() != kind.Kind {
			err = apierrors.NewInvalid(u.GroupVersionKind().GroupKind(), u.GetName(), field.ErrorList{field.Invalid(field.NewPath("kind"), u.GetKind(), "must be "+kind.Kind)})
		}
	} else {
		strict, err = kjson.UnmarshalStrict(data, into)
		err = namingField(err, kind, data, into)
	}
	if err == nil {
		err = checkKind(into, kind)
	}
	if err != nil {
		return nil, err
	}
	for _, complaint := range strict {
		complaints = append(complaints, complaint.Error())
	}
	unknown := later.Drop(into)
	if untyped && custom != nil {
		custom.DropNulls(u)
		unknown, err = custom.Prune(u)
	}
	for _, path := range unknown {
		complaints = append(complaints, fmt.Sprintf("unknown field %q", path))
	}
	return complaints, err
}

// checkKind refuses an object that says it is something else, and fills in what it leaves unsaid.
func checkKind(o runtime.Object, want schema.GroupVersionKind) error {
	got := o.GetObjectKind().GroupVersionKind()
	// Options are sent under any group's version, and Eviction under an older one.
	_, anyVersion := o.(*metav1.DeleteOptions)
	anyVersion = anyVersion || got.Group == want.Group && want.Kind == "Eviction"
	switch {
	case !got.GroupVersion().Empty() && got.GroupVersion() != want.GroupVersion() && !anyVersion:
		return apierrors.NewBadRequest(fmt.Sprintf("the API version in the data (%s) does not match the expected API version (%s)", got.GroupVersion(), want.GroupVersion()))
	case cmp.Or(got.Kind, want.Kind) != want.Kind:
		return apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %s", got.Kind, want.Version, want.Kind))
	}
	o.GetObjectKind().SetGroupVersionKind(want)
	return nil
}
