package volumezone

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

func class(t *testing.T, fields string) *storagev1.StorageClass {
	var c storagev1.StorageClass
	if err := yaml.UnmarshalStrict([]byte("{provisioner: "+fields+"}"), &c); err != nil {
		t.Fatal(err)
	}
	return &c
}

func allowed(key, values string) string {
	return ", allowedTopologies: [{matchLabelExpressions: [{key: " + key + ", values: [" + values + "]}]}]"
}

func node(name, zone string, more labels.Set) *corev1.Node {
	set := labels.Set{corev1.LabelHostname: name, corev1.LabelTopologyRegion: "r"}
	if zone != "" {
		set[corev1.LabelTopologyZone] = zone
	}
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels.Merge(set, more)}}
}

var threeZones = []*corev1.Node{node("n1", "a", nil), node("n2", "b", nil), node("n3", "c", nil), node("n4", "a", nil)}

func describe(a *corev1.VolumeNodeAffinity) string {
	if a == nil {
		return ""
	}
	var words []string
	for _, r := range a.Required.NodeSelectorTerms[0].MatchExpressions {
		words = append(words, strings.TrimPrefix(r.Key, "topology.kubernetes.io/")+"="+strings.Join(r.Values, ","))
	}
	return strings.Join(words, " ")
}

func TestAVolumeIsTiedToWhereItWasMade(t *testing.T) {
	for fields, want := range map[string]string{
		"ebs.csi.aws.com":       "zone=b",
		"kubernetes.io/aws-ebs": "zone=b",
		"csi.hetzner.cloud":     "zone=b",
		"disk.csi.azure.com, parameters: {skuName: Premium_LRS}":                                                       "zone=b",
		"disk.csi.azure.com, parameters: {skuname: Premium_ZRS}":                                                       "region=r",
		"pd.csi.storage.gke.io, parameters: {replication-type: regional-pd}":                                           "zone=b,c",
		"kubernetes.io/gce-pd, parameters: {replication-type: regional-pd, zones: 'a, b'}":                             "zone=b,a",
		"pd.csi.storage.gke.io, parameters: {replication-type: regional-pd}" + allowed("topology.gke.io/zone", "a, b"): "zone=b,a",
		"ebs.csi.aws.com" + allowed("topology.ebs.csi.aws.com/zone", "a, b"):                                           "zone=b",
		"cinder.csi.openstack.org, parameters: {availability: c}":                                                      "zone=c",
		"cinder.csi.openstack.org, parameters: {availability: nova}":                                                   "zone=b",
		"vpc.block.csi.ibm.io, parameters: {zone: ''}":                                                                 "zone=b",
		"rancher.io/local-path": "kubernetes.io/hostname=n2",
		"efs.csi.aws.com":       "",
		"filestore.csi.storage.gke.io" + allowed("topology.gke.io/zone", "b"): "",
		"example.com/disk": "",
		"example.com/disk" + allowed(corev1.LabelTopologyZone, "a, b"): "zone=b",
	} {
		if got := describe(Affinity(class(t, fields), threeZones[1], threeZones)); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestADiskGoesByTheLabelsThatItsNodeHas(t *testing.T) {
	for _, tc := range []struct {
		provisioner string
		node        *corev1.Node
		want        string
	}{
		{"ebs.csi.aws.com", node("n", "", nil), ""},
		{"ebs.csi.aws.com", node("n", "a", labels.Set{"topology.ebs.csi.aws.com/zone": "a"}), "zone=a"},
		{"ebs.csi.aws.com", node("n", "", labels.Set{corev1.LabelFailureDomainBetaZone: "a"}), corev1.LabelFailureDomainBetaZone + "=a"},
		{"csi.hetzner.cloud", node("n", "fsn1-dc14", labels.Set{hetznerLocation: "fsn1"}), hetznerLocation + "=fsn1"},
		{"disk.csi.azure.com", node("n", "0", nil), azureZone + "="},
	} {
		if got := describe(Affinity(class(t, tc.provisioner), tc.node, nil)); got != tc.want {
			t.Errorf("%s on %v: got %q, want %q", tc.provisioner, tc.node.Labels, got, tc.want)
		}
	}
}

func TestImmediateClaimsOfASetTakeThePlacesInTurn(t *testing.T) {
	for fields, want := range map[string]string{
		"ebs.csi.aws.com": "zone=a zone=b zone=c",
		"ebs.csi.aws.com" + allowed("topology.ebs.csi.aws.com/zone", "b, empty"): "zone=b zone=empty",
		"kubernetes.io/aws-ebs, parameters: {zone: c}":                           "zone=c",
		"example.com/disk" + allowed("rack", "r1, r2"):                           "rack=r1 rack=r2",
		"topolvm.io" + allowed(corev1.LabelTopologyZone, "a"):                    "kubernetes.io/hostname=n1 kubernetes.io/hostname=n4",
		"nfs.csi.k8s.io": "",
	} {
		var places []string
		for ordinal := range 3 {
			data, ok := ImmediateAffinity(class(t, fields), fmt.Sprint("data-db-", ordinal), threeZones)
			logs, _ := ImmediateAffinity(class(t, fields), fmt.Sprint("logs-db-", ordinal), threeZones)
			if !ok || describe(data) != describe(logs) {
				t.Errorf("%s: one pod's claims are at %q and %q (%v)", fields, describe(data), describe(logs), ok)
			}
			places = append(places, describe(data))
		}
		slices.Sort(places)
		if got := strings.Join(slices.Compact(places), " "); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
	if _, ok := ImmediateAffinity(class(t, "ebs.csi.aws.com"), "data", nil); ok {
		t.Error("a disk got a zone in a cluster without nodes")
	}
}

func TestADriversLabelIsAnsweredByTheStandardOne(t *testing.T) {
	const key = "topology.gke.io/zone"
	c := class(t, "pd.csi.storage.gke.io"+allowed(key, "a"))
	volume := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{NodeAffinity: affinity(in(key, "a"))}}
	for n, want := range map[*corev1.Node]string{threeZones[0]: "a", threeZones[1]: "b", node("own", "a", labels.Set{key: "b"}): "b", node("none", "", nil): ""} {
		if got := Labelled(n, volume).Labels[key]; got != want || Allows(c, n) != (want == "a") {
			t.Errorf("%s: the label is %q, want %q; allowed: %v", n.Name, got, want, Allows(c, n))
		}
	}
	if _, changed := threeZones[0].Labels[key]; changed {
		t.Error("the node itself was labelled")
	}
}
