package volumezone

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// A scope is how far from where it was made a volume can be used.
type scope int

const (
	unknown scope = iota // only the class's allowedTopologies tell
	anywhere
	oneRegion
	twoZones
	oneZone
	oneNode
)

type driver struct {
	provisioners []string
	scope        scope
	// label is the one that the driver puts on nodes, if it has its own.
	label string
	// zoneParameters are those by which a class names zones, parted by commas.
	zoneParameters []string
	// widen, if set, gives the scope that a class's parameters ask for in place of the usual one, or unknown.
	widen func(parameter func(name string) string) scope
}

const hetznerLocation = "csi.hetzner.cloud/location"

var drivers = []driver{
	{provisioners: []string{"ebs.csi.aws.com", "kubernetes.io/aws-ebs"}, scope: oneZone, label: "topology.ebs.csi.aws.com/zone", zoneParameters: []string{"zone", "zones"}},
	{provisioners: []string{"ebs.csi.eks.amazonaws.com"}, scope: oneZone, label: "topology.ebs.csi.eks.amazonaws.com/zone"},
	{provisioners: []string{"pd.csi.storage.gke.io", "kubernetes.io/gce-pd"}, scope: oneZone, label: "topology.gke.io/zone", zoneParameters: []string{"zone", "zones"}, widen: regionalPD},
	{provisioners: []string{"disk.csi.azure.com", "kubernetes.io/azure-disk"}, scope: oneZone, label: azureZone, zoneParameters: []string{"zone", "zones"}, widen: zoneRedundant},
	{provisioners: []string{"cinder.csi.openstack.org", "kubernetes.io/cinder"}, scope: oneZone, label: "topology.cinder.csi.openstack.org/zone", zoneParameters: []string{"availability"}},
	{provisioners: []string{"diskplugin.csi.alibabacloud.com", "alicloud/disk"}, scope: oneZone, label: "topology.diskplugin.csi.alibabacloud.com/zone", zoneParameters: []string{"zoneId"}, widen: regionalESSD},
	{provisioners: []string{"csi.hetzner.cloud"}, scope: oneZone, label: hetznerLocation},
	{provisioners: []string{"blockvolume.csi.oraclecloud.com", "oracle.com/oci"}, scope: oneZone},
	{provisioners: []string{"csi.scaleway.com"}, scope: oneZone, label: "topology.csi.scaleway.com/zone"},
	{provisioners: []string{"vpc.block.csi.ibm.io", "ibm.io/ibmc-block"}, scope: oneZone, zoneParameters: []string{"zone"}},
	{provisioners: []string{"csi.exoscale.com"}, scope: oneZone, label: "topology.csi.exoscale.com/zone"},
	{provisioners: []string{"com.tencent.cloud.csi.cbs"}, scope: oneZone, label: "topology.com.tencent.cloud.csi.cbs/zone"},
	{provisioners: []string{"disk.csi.everest.io", "evs.csi.huaweicloud.com", "disk-csi-driver.mks.ycloud.io", "bsu.csi.outscale.com", "csi.vsphere.vmware.com"}, scope: oneZone},

	{provisioners: []string{"dobs.csi.digitalocean.com", "block.csi.vultr.com"}, scope: oneRegion},
	{provisioners: []string{"linodebs.csi.linode.com"}, scope: oneRegion, label: "topology.linode.com/region"},

	{provisioners: []string{"rancher.io/local-path", "cluster.local/local-path-provisioner", "openebs.io/local", "microk8s.io/hostpath"}, scope: oneNode},
	{provisioners: []string{"topolvm.io"}, scope: oneNode, label: "topology.topolvm.io/node"},
	{provisioners: []string{"topolvm.cybozu.com"}, scope: oneNode, label: "topology.topolvm.cybozu.com/node"},
	{provisioners: []string{"local.csi.openebs.io"}, scope: oneNode, label: "openebs.io/nodename"},
	{provisioners: []string{"zfs.csi.openebs.io"}, scope: oneNode, label: "openebs.io/nodeid"},
	{provisioners: []string{"hostpath.csi.k8s.io"}, scope: oneNode, label: "topology.hostpath.csi/node"},
	{provisioners: []string{"directpv-min-io"}, scope: oneNode, label: "directpv.min.io/node"},
	{provisioners: []string{"kubevirt.io.hostpath-provisioner", "kubevirt.io/hostpath-provisioner", "localplugin.csi.alibabacloud.com"}, scope: oneNode},

	{scope: anywhere, provisioners: []string{
		"efs.csi.aws.com", "fsx.csi.aws.com", "filestore.csi.storage.gke.io", "file.csi.azure.com", "kubernetes.io/azure-file", "blob.csi.azure.com",
		"nfs.csi.k8s.io", "smb.csi.k8s.io", "k8s-sigs.io/nfs-subdir-external-provisioner", "nasplugin.csi.alibabacloud.com", "fss.csi.oraclecloud.com",
	}},
}

func regionalPD(parameter func(string) string) scope {
	if parameter("replication-type") == "regional-pd" || parameter("type") == "hyperdisk-balanced-high-availability" {
		return twoZones
	}
	return unknown
}

func zoneRedundant(parameter func(string) string) scope {
	if strings.HasSuffix(parameter("skuName"), "_zrs") || strings.HasSuffix(parameter("storageAccountType"), "_zrs") {
		return oneRegion
	}
	return unknown
}

func regionalESSD(parameter func(string) string) scope {
	if parameter("type") == "cloud_regional_disk_auto" {
		return oneRegion
	}
	return unknown
}

// driverOf returns a class's driver, with the scope that the class's parameters give it.
func driverOf(class *storagev1.StorageClass) driver {
	at := slices.IndexFunc(drivers, func(d driver) bool { return slices.Contains(d.provisioners, class.Provisioner) })
	if at < 0 {
		return driver{}
	}
	d := drivers[at]
	if d.widen != nil {
		if wider := d.widen(func(name string) string { return strings.ToLower(parameter(class, name)) }); wider != unknown {
			d.scope = wider
		}
	}
	return d
}

// parameter ignores the case of a name, as the drivers do.
func parameter(class *storagev1.StorageClass, name string) string {
	for key, value := range class.Parameters {
		if strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// namedZones returns the zones that a class's parameters ask for.
func (d driver) namedZones(class *storagev1.StorageClass) (zones []string) {
	for _, name := range d.zoneParameters {
		zones = append(zones, strings.Fields(strings.ReplaceAll(parameter(class, name), ",", " "))...)
	}
	// Cinder's one default zone has this name whatever the nodes' zones are called.
	return slices.DeleteFunc(zones, func(zone string) bool { return zone == "nova" })
}

// standardLabels gives, for each driver's own label, the one that every node has and that says the same.
var standardLabels = func() map[string]string {
	byScope := map[scope]string{oneRegion: corev1.LabelTopologyRegion, oneZone: corev1.LabelTopologyZone, oneNode: corev1.LabelHostname}
	standard := map[string]string{}
	for _, d := range drivers {
		if d.label != "" {
			standard[d.label] = byScope[d.scope]
		}
	}
	standard[hetznerLocation] = corev1.LabelTopologyRegion
	return standard
}()
