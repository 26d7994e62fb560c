package validate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

var parametersPath = field.NewPath("parameters")

func provisionerName(name string) []string { return validation.IsQualifiedName(strings.ToLower(name)) }

func (r *report) parameters(parameters map[string]string) {
	if len(parameters) > 512 {
		r.add(field.TooLong(parametersPath, "", 512))
		return
	}
	var size int
	for key, value := range parameters {
		if key == "" {
			r.invalid(parametersPath, key, "field can not be empty.")
		}
		size += len(key) + len(value)
	}
	if size > 256<<10 {
		r.add(field.TooLong(parametersPath, "", 256<<10))
	}
}

// StorageClass checks a StorageClass.
func StorageClass(class *storagev1.StorageClass) field.ErrorList {
	var r report
	r.need(field.NewPath("provisioner"), class.Provisioner, provisionerName)
	r.parameters(class.Parameters)
	if ptr.Deref(class.ReclaimPolicy, "") != "" {
		oneOfIfSet(&r, field.NewPath("reclaimPolicy"), class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
	}
	oneOfIfSet(&r, field.NewPath("volumeBindingMode"), class.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	terms := seen[string]{"map[]": {}} // upstream takes an empty term for a repeat
	for i, term := range class.AllowedTopologies {
		at := field.NewPath("allowedTopologies").Index(i).Child("matchLabelExpressions")
		if terms.again(r.topologyTerm(at, term)) {
			r.add(field.Duplicate(at, ""))
		}
	}
	return r.errs
}

// topologyTerm returns what the term allows, in a form that ignores order.
func (r *report) topologyTerm(at *field.Path, term corev1.TopologySelectorTerm) string {
	allowed := map[string][]string{}
	for i, rule := range term.MatchLabelExpressions {
		at, values := at.Index(i), seen[string]{}
		if len(rule.Values) == 0 {
			r.required(at.Child("values"), "")
		}
		for j, value := range rule.Values {
			unique(r, at.Child("values").Index(j), values, value)
		}
		r.labelKey(at.Child("key"), rule.Key)
		if _, again := allowed[rule.Key]; again {
			r.add(field.Duplicate(at.Child("key"), rule.Key))
		}
		allowed[rule.Key] = slices.Compact(slices.Sorted(slices.Values(rule.Values)))
	}
	return fmt.Sprintf("%q", allowed)
}

// StorageClassUpdate keeps what volumes were made from.
func StorageClassUpdate(class, old *storagev1.StorageClass) field.ErrorList {
	return check(func(r *report) {
		frozen(r, parametersPath, class.Parameters, old.Parameters, "updates to parameters are forbidden.")
		frozen(r, field.NewPath("provisioner"), class.Provisioner, old.Provisioner, "updates to provisioner are forbidden.")
		frozen(r, field.NewPath("reclaimPolicy"), class.ReclaimPolicy, old.ReclaimPolicy, "updates to reclaimPolicy are forbidden.")
		immutable(r, field.NewPath("volumeBindingMode"), class.VolumeBindingMode, old.VolumeBindingMode)
	})
}

// StorageClassWarnings points out deprecated labels.
func StorageClassWarnings(class *storagev1.StorageClass) []string {
	var w warnings
	for i, term := range class.AllowedTopologies {
		for j, rule := range term.MatchLabelExpressions {
			if advice, ok := labelAdvice(rule.Key); ok {
				w.add(field.NewPath("allowedTopologies").Index(i).Child("matchLabelExpressions").Index(j).Child("key"), advice)
			}
		}
	}
	return w
}

// VolumeAttributesClass checks a VolumeAttributesClass.
func VolumeAttributesClass(class *storagev1.VolumeAttributesClass) field.ErrorList {
	var r report
	r.need(field.NewPath("driverName"), class.DriverName, provisionerName)
	if len(class.Parameters) == 0 {
		r.required(parametersPath, "must contain at least one key/value pair")
	}
	r.parameters(class.Parameters)
	return r.errs
}

// VolumeAttributesClassUpdate keeps all of it.
func VolumeAttributesClassUpdate(class, old *storagev1.VolumeAttributesClass) field.ErrorList {
	return check(func(r *report) {
		frozen(r, field.NewPath("driverName"), class.DriverName, old.DriverName, "updates to driverName are forbidden.")
		frozen(r, parametersPath, class.Parameters, old.Parameters, "updates to parameters are forbidden.")
	})
}

// CSIDriver checks a CSIDriver.
func CSIDriver(driver *storagev1.CSIDriver) field.ErrorList {
	var r report
	spec := &driver.Spec
	oneOfIfSet(&r, specPath.Child("fsGroupPolicy"), spec.FSGroupPolicy, storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	audiences := seen[string]{}
	for i, token := range spec.TokenRequests {
		at := specPath.Child("tokenRequests").Index(i)
		switch seconds := ptr.Deref(token.ExpirationSeconds, 600); {
		case audiences.again(token.Audience):
			r.add(field.Duplicate(at.Child("audience"), token.Audience))
		case seconds < 600:
			r.invalid(at.Child("expirationSeconds"), seconds, "may not specify a duration less than 10 minutes")
		case seconds > 1<<32:
			r.invalid(at.Child("expirationSeconds"), seconds, "may not specify a duration larger than 2^32 seconds")
		}
	}
	for _, mode := range spec.VolumeLifecycleModes {
		oneOf(&r, specPath.Child("volumeLifecycleModes"), mode, storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral)
	}
	return r.errs
}

// CSIDriverUpdate keeps how the driver's volumes come to a pod.
func CSIDriverUpdate(driver, old *storagev1.CSIDriver) field.ErrorList {
	return check(func(r *report) {
		immutable(r, specPath.Child("attachedRequired"), driver.Spec.AttachRequired, old.Spec.AttachRequired)
		immutable(r, specPath.Child("volumeLifecycleModes"), driver.Spec.VolumeLifecycleModes, old.Spec.VolumeLifecycleModes)
	})
}

// CSINode checks a CSINode.
func CSINode(node *storagev1.CSINode) field.ErrorList {
	var r report
	names := seen[string]{}
	for i, driver := range node.Spec.Drivers {
		at := specPath.Child("drivers").Index(i)
		r.driverName(at.Child("name"), driver.Name)
		r.present(at.Child("nodeID"), driver.NodeID)
		r.each(at.Child("nodeID"), driver.NodeID, complain(len(driver.NodeID) > 256, "must be 256 characters or less"))
		if driver.Allocatable != nil {
			nonNegativeIfSet(&r, at.Child("allocatable", "count"), driver.Allocatable.Count)
		}
		unique(&r, at.Child("name"), names, driver.Name)
		keys := seen[string]{}
		for _, key := range driver.TopologyKeys {
			r.present(at, key)
			unique(&r, at, keys, key)
			r.each(at, key, validation.IsQualifiedName(key))
		}
	}
	return r.errs
}

// CSINodeUpdate lets drivers come and go, but not change.
func CSINodeUpdate(node, old *storagev1.CSINode) field.ErrorList {
	var r report
	for _, had := range old.Spec.Drivers {
		for _, has := range node.Spec.Drivers {
			if has.Name == had.Name && !resource.SemanticEqual(has, had) {
				r.invalid(specPath.Child("drivers"), has, "field is immutable")
			}
		}
	}
	return r.errs
}

// CSIStorageCapacity checks a CSIStorageCapacity.
func CSIStorageCapacity(capacity *storagev1.CSIStorageCapacity) field.ErrorList {
	var r report
	r.selector(field.NewPath("nodeTopology"), capacity.NodeTopology)
	r.each(field.NewPath("storageClassName"), capacity.StorageClassName, dnsName(capacity.StorageClassName))
	if capacity.Capacity != nil {
		r.nonNegativeAmount(field.NewPath("capacity"), *capacity.Capacity)
	}
	return r.errs
}

// CSIStorageCapacityUpdate keeps what the capacity is of.
func CSIStorageCapacityUpdate(capacity, old *storagev1.CSIStorageCapacity) field.ErrorList {
	return check(func(r *report) {
		immutable(r, field.NewPath("nodeTopology"), capacity.NodeTopology, old.NodeTopology)
		immutable(r, field.NewPath("storageClassName"), capacity.StorageClassName, old.StorageClassName)
	})
}

// CSIStorageCapacityWarnings points out deprecated labels.
func CSIStorageCapacityWarnings(capacity *storagev1.CSIStorageCapacity) []string {
	var w warnings
	w.nodeLabels(field.NewPath("nodeTopology"), capacity.NodeTopology)
	return w
}

// VolumeAttachment checks a VolumeAttachment.
func VolumeAttachment(attachment *storagev1.VolumeAttachment) field.ErrorList {
	var r report
	spec, at := &attachment.Spec, specPath.Child("source")
	r.present(specPath.Child("attacher"), spec.Attacher)
	switch name, inline := spec.Source.PersistentVolumeName, spec.Source.InlineVolumeSpec; {
	case name == nil && inline == nil:
		r.required(at, "must specify exactly one of inlineVolumeSpec and persistentVolumeName")
	case name != nil && inline != nil:
		r.forbidden(at, "must specify exactly one of inlineVolumeSpec and persistentVolumeName")
	case inline != nil:
		r.inlineVolume(at.Child("inlineVolumeSpec"), inline)
	case *name == "":
		r.required(at.Child("persistentVolumeName"), "must specify non empty persistentVolumeName")
	}
	r.each(specPath.Child("nodeName"), spec.NodeName, dnsName(spec.NodeName))
	return r.errs
}

// NewVolumeAttachment checks the names in a new VolumeAttachment.
func NewVolumeAttachment(attachment *storagev1.VolumeAttachment) field.ErrorList {
	return check(func(r *report) {
		r.driverName(specPath.Child("attacher"), attachment.Spec.Attacher)
		r.ifSet(specPath.Child("source", "persistentVolumeName"), attachment.Spec.Source.PersistentVolumeName, dnsName)
	})
}

func (r *report) inlineVolume(at *field.Path, spec *corev1.PersistentVolumeSpec) {
	const inline = " in the context of inline volumes"
	r.noneOf(at, "may not be specified"+inline, choice{"claimRef", spec.ClaimRef != nil}, choice{"capacity", len(spec.Capacity) > 0},
		choice{"nodeAffinity", spec.NodeAffinity != nil}, choice{"storageClassName", spec.StorageClassName != ""})
	if spec.CSI == nil {
		r.required(at.Child("csi"), "has to be specified"+inline)
	}
	if policy := spec.PersistentVolumeReclaimPolicy; policy != "" && policy != corev1.PersistentVolumeReclaimRetain {
		r.forbidden(at.Child("persistentVolumeReclaimPolicy"), "may only be Retain"+inline)
	}
	if ptr.Deref(spec.VolumeMode, corev1.PersistentVolumeFilesystem) != corev1.PersistentVolumeFilesystem {
		r.forbidden(at.Child("volumeMode"), "may not specify volumeMode other than Filesystem"+inline)
	}
	r.volumeSpec(at, spec, "")
}

// VolumeAttachmentUpdate keeps the spec.
func VolumeAttachmentUpdate(attachment, old *storagev1.VolumeAttachment) field.ErrorList {
	return check(func(r *report) { immutable(r, specPath, attachment.Spec, old.Spec) })
}

// VolumeAttachmentStatus checks a write to a VolumeAttachment's status.
func VolumeAttachmentStatus(attachment, _ *storagev1.VolumeAttachment) field.ErrorList {
	var r report
	var size int
	for key, value := range attachment.Status.AttachmentMetadata {
		size += len(key) + len(value)
	}
	if size > 256<<10 {
		r.add(field.TooLong(statusPath.Child("attachmentMetadata"), "", 256<<10))
	}
	for name, failure := range map[string]*storagev1.VolumeError{"attachError": attachment.Status.AttachError, "detachError": attachment.Status.DetachError} {
		if failure != nil && len(failure.Message) > 1024 {
			r.add(field.TooLong(statusPath.Child(name, "message"), "", 256<<10))
		}
	}
	return r.errs
}
