package validate

import (
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// disk checks one of the sources that pods and PersistentVolumes share. name is the volume's.
func (r *report) disk(volumeAt *field.Path, chosen string, v *corev1.VolumeSource, name string) {
	switch at := volumeAt.Child(chosen); chosen {
	case "hostPath":
		r.hostPath(at, v.HostPath)
	case "nfs":
		r.allPresent(at, "server", v.NFS.Server, "path", v.NFS.Path)
		r.each(at.Child("path"), v.NFS.Path, complain(!strings.HasPrefix(v.NFS.Path, "/"), "must be an absolute path"))
	case "gcePersistentDisk":
		r.partitioned(volumeAt.Child("persistentDisk"), "pdName", v.GCEPersistentDisk.PDName, v.GCEPersistentDisk.Partition)
	case "awsElasticBlockStore":
		r.partitioned(at, "volumeID", v.AWSElasticBlockStore.VolumeID, v.AWSElasticBlockStore.Partition)
	case "iscsi":
		r.iscsi(at, v.ISCSI, " starting with iqn, eui, or naa")
		if v.ISCSI.InitiatorName != nil && len(name+":"+v.ISCSI.TargetPortal) > 64 {
			r.invalid(volumeAt.Child("name"), name, initiatorTooLong)
		}
	case "glusterfs":
		r.allPresent(at, "endpoints", v.Glusterfs.EndpointsName, "path", v.Glusterfs.Path)
	case "flocker":
		r.flocker(at, v.Flocker)
	case "rbd":
		r.monitors(at, v.RBD.CephMonitors)
		r.present(at.Child("image"), v.RBD.RBDImage)
	case "cephfs":
		r.monitors(at, v.CephFS.Monitors)
	case "cinder":
		r.present(at.Child("volumeID"), v.Cinder.VolumeID)
		r.secretName(at, v.Cinder.SecretRef)
	case "quobyte":
		r.quobyte(at, v.Quobyte)
	case "fc":
		r.fibreChannel(at, v.FC)
	case "flexVolume":
		r.flex(at, v.FlexVolume.Driver, v.FlexVolume.Options)
	case "azureFile":
		r.allPresent(at, "secretName", v.AzureFile.SecretName, "shareName", v.AzureFile.ShareName)
	case "azureDisk":
		r.azureDisk(at, v.AzureDisk)
	case "vsphereVolume":
		r.present(at.Child("volumePath"), v.VsphereVolume.VolumePath)
	case "photonPersistentDisk":
		r.present(at.Child("pdID"), v.PhotonPersistentDisk.PdID)
	case "portworxVolume":
		r.present(at.Child("volumeID"), v.PortworxVolume.VolumeID)
	case "scaleIO":
		r.allPresent(at, "gateway", v.ScaleIO.Gateway, "system", v.ScaleIO.System, "volumeName", v.ScaleIO.VolumeName)
	case "storageos":
		r.need(at.Child("volumeName"), v.StorageOS.VolumeName, dnsLabel)
		r.may(at.Child("volumeNamespace"), v.StorageOS.VolumeNamespace, dnsLabel)
		r.secretName(at, v.StorageOS.SecretRef)
	}
}

const initiatorTooLong = "Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters if iscsi.initiatorName is specified."

func (r *report) secretName(at *field.Path, ref *corev1.LocalObjectReference) {
	if ref != nil {
		r.present(at.Child("secretRef", "name"), ref.Name)
	}
}

func (r *report) hostPath(at *field.Path, source *corev1.HostPathVolumeSource) {
	if !r.present(at.Child("path"), source.Path) {
		return
	}
	r.noBacksteps(at.Child("path"), source.Path)
	oneOfIfSet(r, at.Child("type"), source.Type, corev1.HostPathUnset, corev1.HostPathBlockDev, corev1.HostPathCharDev, corev1.HostPathDirectory,
		corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
}

func (r *report) partitioned(at *field.Path, idField, id string, partition int32) {
	r.present(at.Child(idField), id)
	if partition != 0 {
		within(r, at.Child("partition"), &partition, 1, 255)
	}
}

func (r *report) monitors(at *field.Path, monitors []string) {
	if len(monitors) == 0 {
		r.required(at.Child("monitors"), "")
	}
}

var iscsiNames = map[string]func(string) bool{
	"iqn": pattern(`iqn\.\d{4}-\d{2}\.([[:alnum:]-.]+)(:[^,;*&$|\s]+)$`),
	"eui": pattern(`^eui.[[:alnum:]]{16}$`),
	"naa": pattern(`^naa.[[:alnum:]]{32}$`),
}

// iscsi checks a disk. hint is for a name of no known form.
func (r *report) iscsi(at *field.Path, disk *corev1.ISCSIVolumeSource, hint string) {
	iscsiName := func(name string) []string {
		if valid, ok := iscsiNames[name[:min(3, len(name))]]; ok {
			return complain(!valid(name), "must be valid format")
		}
		return []string{"must be valid format" + hint}
	}
	r.present(at.Child("targetPortal"), disk.TargetPortal)
	r.need(at.Child("iqn"), disk.IQN, iscsiName)
	within(r, at.Child("lun"), &disk.Lun, 0, 255)
	if (disk.DiscoveryCHAPAuth || disk.SessionCHAPAuth) && disk.SecretRef == nil {
		r.required(at.Child("secretRef"), "")
	}
	r.ifSet(at.Child("initiatorname"), disk.InitiatorName, iscsiName)
}

func (r *report) flocker(at *field.Path, disk *corev1.FlockerVolumeSource) {
	switch given(disk.DatasetName != "", disk.DatasetUUID != "") {
	case 0:
		r.required(at, "one of datasetName and datasetUUID is required")
	case 2:
		r.invalid(at, "resource", "datasetName and datasetUUID can not be specified simultaneously")
	}
	r.each(at.Child("datasetName"), disk.DatasetName, complain(strings.Contains(disk.DatasetName, "/"), "must not contain '/'"))
}

func (r *report) quobyte(at *field.Path, disk *corev1.QuobyteVolumeSource) {
	const pairs = "must be a host:port pair or multiple pairs separated by commas"
	switch {
	case disk.Registry == "":
		r.required(at.Child("registry"), pairs)
	case len(disk.Tenant) > 64:
		r.required(at.Child("tenant"), "must be a UUID and may not exceed a length of 64 characters")
	default:
		for pair := range strings.SplitSeq(disk.Registry, ",") {
			if _, _, err := net.SplitHostPort(pair); err != nil {
				r.invalid(at.Child("registry"), disk.Registry, pairs)
			}
		}
	}
	r.present(at.Child("volume"), disk.Volume)
}

func (r *report) fibreChannel(at *field.Path, disk *corev1.FCVolumeSource) {
	switch given(len(disk.TargetWWNs) > 0, len(disk.WWIDs) > 0) {
	case 0:
		r.required(at.Child("targetWWNs"), "must specify either targetWWNs or wwids, but not both")
	case 2:
		r.invalid(at.Child("targetWWNs"), disk.TargetWWNs, "targetWWNs and wwids can not be specified simultaneously")
	}
	if len(disk.TargetWWNs) > 0 && disk.Lun == nil {
		r.required(at.Child("lun"), "lun is required if targetWWNs is specified")
	} else if len(disk.TargetWWNs) > 0 {
		within(r, at.Child("lun"), disk.Lun, 0, 255)
	}
}

func (r *report) flex(at *field.Path, driver string, options map[string]string) {
	r.present(at.Child("driver"), driver)
	for key := range options {
		domain, _, _ := strings.Cut(strings.ToLower("."+key), "/")
		if strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io") {
			r.invalid(at.Child("options").Key(key), key, "kubernetes.io and k8s.io namespaces are reserved")
		}
	}
}

func (r *report) azureDisk(at *field.Path, disk *corev1.AzureDiskVolumeSource) {
	r.allPresent(at, "diskName", disk.DiskName, "diskURI", disk.DataDiskURI)
	oneOfIfSet(r, at.Child("cachingMode"), disk.CachingMode, corev1.AzureDataDiskCachingNone, corev1.AzureDataDiskCachingReadOnly, corev1.AzureDataDiskCachingReadWrite)
	oneOfIfSet(r, at.Child("kind"), disk.Kind, corev1.AzureDedicatedBlobDisk, corev1.AzureManagedDisk, corev1.AzureSharedBlobDisk)
	prefix, form := "https://", "{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd"
	if ptr.Deref(disk.Kind, "") == corev1.AzureManagedDisk {
		prefix, form = "/subscriptions/", "{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}"
	}
	if !strings.HasPrefix(disk.DataDiskURI, prefix) {
		r.add(field.NotSupported(at.Child("diskURI"), disk.DataDiskURI, []string{prefix + form}))
	}
}

// driverName checks the name of a CSI driver, which may have capitals.
func (r *report) driverName(at *field.Path, name string) {
	r.present(at, name)
	r.tooLong(at, name, 63)
	r.each(at, name, validation.IsDNS1123Subdomain(strings.ToLower(name)))
}

var persistentSourceOrder = strings.Fields(`hostPath gcePersistentDisk awsElasticBlockStore glusterfs flocker nfs rbd quobyte cephfs iscsi
	cinder fc flexVolume azureFile vsphereVolume photonPersistentDisk portworxVolume azureDisk scaleIO local storageos csi`)

// persistentSource checks what a PersistentVolume of some name is, where that differs from a pod's volume.
func (r *report) persistentSource(specAt *field.Path, spec *corev1.PersistentVolumeSpec, name string) {
	v := spec.PersistentVolumeSource
	earlier := v
	earlier.FlexVolume, earlier.AzureFile, earlier.VsphereVolume, earlier.PhotonPersistentDisk, earlier.PortworxVolume = nil, nil, nil, nil, nil
	earlier.AzureDisk, earlier.ScaleIO, earlier.Local, earlier.StorageOS, earlier.CSI = nil, nil, nil, nil, nil
	if v.FlexVolume != nil && earlier != (corev1.PersistentVolumeSource{}) { // upstream lets it stand beside one of those
		r.flex(specAt.Child("flexVolume"), v.FlexVolume.Driver, v.FlexVolume.Options)
		v.FlexVolume = nil
	}
	chosen := source(r, specAt, &v, persistentSourceOrder)
	secret := func(name, namespace string) {
		r.allPresent(specAt.Child(chosen, "secretRef"), "name", name, "namespace", namespace)
	}
	switch at := specAt.Child(chosen); chosen {
	case "local":
		r.present(at.Child("path"), v.Local.Path)
		r.noBacksteps(at.Child("path"), v.Local.Path)
		if spec.NodeAffinity == nil {
			r.required(specAt.Child("nodeAffinity"), "Local volume requires node affinity")
		}
	case "csi":
		r.csiVolume(at, v.CSI)
	case "glusterfs":
		r.allPresent(at, "endpoints", v.Glusterfs.EndpointsName, "path", v.Glusterfs.Path)
		if namespace := v.Glusterfs.EndpointsNamespace; namespace != nil && *namespace == "" {
			r.invalid(at.Child("endpointsNamespace"), "", "if the endpointnamespace is set, it must be a valid namespace name")
		} else {
			r.ifSet(at.Child("endpointsNamespace"), namespace, dnsLabel)
		}
	case "rbd":
		r.monitors(at, v.RBD.CephMonitors)
		r.present(at.Child("image"), v.RBD.RBDImage)
	case "cephfs":
		r.monitors(at, v.CephFS.Monitors)
	case "iscsi":
		disk := corev1.ISCSIVolumeSource{
			TargetPortal: v.ISCSI.TargetPortal, IQN: v.ISCSI.IQN, Lun: v.ISCSI.Lun, InitiatorName: v.ISCSI.InitiatorName,
			DiscoveryCHAPAuth: v.ISCSI.DiscoveryCHAPAuth, SessionCHAPAuth: v.ISCSI.SessionCHAPAuth,
		}
		if v.ISCSI.SecretRef != nil {
			disk.SecretRef = &corev1.LocalObjectReference{Name: v.ISCSI.SecretRef.Name}
		}
		r.iscsi(at, &disk, "")
		r.secretName(at, disk.SecretRef)
		if disk.InitiatorName != nil && len(name+":"+disk.TargetPortal) > 64 {
			r.invalid(at.Child("targetportal"), disk.TargetPortal, initiatorTooLong)
		}
	case "cinder":
		r.present(at.Child("volumeID"), v.Cinder.VolumeID)
		if ref := v.Cinder.SecretRef; ref != nil {
			secret(ref.Name, ref.Namespace)
		}
	case "flexVolume":
		r.flex(at, v.FlexVolume.Driver, v.FlexVolume.Options)
	case "azureFile":
		r.allPresent(at, "secretName", v.AzureFile.SecretName, "shareName", v.AzureFile.ShareName, "secretNamespace", ptr.Deref(v.AzureFile.SecretNamespace, "default"))
	case "scaleIO":
		r.allPresent(at, "gateway", v.ScaleIO.Gateway, "system", v.ScaleIO.System, "volumeName", v.ScaleIO.VolumeName)
	case "storageos":
		r.need(at.Child("volumeName"), v.StorageOS.VolumeName, dnsLabel)
		r.may(at.Child("volumeNamespace"), v.StorageOS.VolumeNamespace, dnsLabel)
		if ref := v.StorageOS.SecretRef; ref != nil {
			secret(ref.Name, ref.Namespace)
		}
	default:
		r.disk(specAt, chosen, &corev1.VolumeSource{
			HostPath: v.HostPath, GCEPersistentDisk: v.GCEPersistentDisk, AWSElasticBlockStore: v.AWSElasticBlockStore, Flocker: v.Flocker, NFS: v.NFS,
			Quobyte: v.Quobyte, FC: v.FC, VsphereVolume: v.VsphereVolume, PhotonPersistentDisk: v.PhotonPersistentDisk, PortworxVolume: v.PortworxVolume,
			AzureDisk: v.AzureDisk,
		}, name)
	}
}

func (r *report) csiVolume(at *field.Path, csi *corev1.CSIPersistentVolumeSource) {
	r.driverName(at.Child("driver"), csi.Driver)
	r.present(at.Child("volumeHandle"), csi.VolumeHandle)
	r.csiSecret(at.Child("controllerPublishSecretRef"), csi.ControllerPublishSecretRef)
	r.csiSecret(at.Child("controllerExpandSecretRef"), csi.ControllerExpandSecretRef)
	r.csiSecret(at.Child("nodePublishSecretRef"), csi.NodePublishSecretRef)
	r.csiSecret(at.Child("nodeExpandSecretRef"), csi.NodeExpandSecretRef)
}

func (r *report) csiSecret(at *field.Path, ref *corev1.SecretReference) {
	if ref != nil {
		r.need(at.Child("name"), ref.Name, dnsName)
		r.need(at.Child("namespace"), ref.Namespace, dnsLabel)
	}
}
