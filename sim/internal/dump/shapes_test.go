package dump

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/manifest"
)

const fixture = "testdata/cluster.yaml"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// byKind returns the fixture's objects by the plural of their kind, without their kinds if so wished.
func byKind(bare bool) map[string][]map[string]any {
	kinds := map[string][]map[string]any{}
	for _, o := range must(manifest.Load(fixture)) {
		plural := strings.TrimSuffix(strings.ToLower(o.GetKind()), "s") + "s"
		if bare && !strings.Contains(o.GetAPIVersion(), "beta") || bare && plural == "podmetrics" {
			delete(o.Object, "kind")
			delete(o.Object, "apiVersion")
		}
		kinds[plural] = append(kinds[plural], o.Object)
	}
	return kinds
}

type files map[string]string

func (f files) folder(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range f {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func file(t *testing.T, text string) string {
	return filepath.Join(files{"dump": text}.folder(t), "dump")
}

func (f files) tarball(more ...*tar.Header) string {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for name, text := range f {
		must(0, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(text))}))
		must(io.WriteString(archive, text))
	}
	for _, header := range more {
		must(0, archive.WriteHeader(header))
	}
	_ = archive.Close() // it fails for a header that promises more than follows, as some do on purpose
	must(0, zipped.Close())
	return out.String()
}

func (f files) zipped() string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, text := range f {
		must(io.WriteString(must(archive.Create(name)), text))
	}
	must(0, archive.Close())
	return out.String()
}

func bundle() files {
	f := files{"bundle/version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n", "bundle/analysis.json": `[{"name": "a"}]`, "bundle/app/config.json": "{oops"}
	for plural, objects := range byKind(true) {
		f["bundle/cluster-resources/"+plural+"/shop.json"] = string(must(json.MarshalIndent(objects, "", " ")))
	}
	return f
}

func TestEveryShapeGivesTheSameCluster(t *testing.T) {
	text := string(must(os.ReadFile(fixture)))
	mustGather, infoFolder, infoStream, twoCommands := files{}, files{}, "", ""
	for plural, objects := range byKind(false) {
		for i, o := range objects {
			mustGather[fmt.Sprintf("quay-io-image/namespaces/shop/core/%s/%d.yaml", plural, i)] = "---\n" + string(must(yaml.Marshal(o)))
		}
		twoCommands += string(must(yaml.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": objects})))
		list := map[string]any{"apiVersion": objects[0]["apiVersion"], "kind": objects[0]["kind"].(string) + "List", "items": byKind(true)[plural]}
		infoFolder["shop/"+plural+".json"] = string(must(json.MarshalIndent(list, "", "    ")))
		infoStream += infoFolder["shop/"+plural+".json"] + "\n==== START logs for container a of pod shop/a ====\n" +
			`{"kind": "Node", "metadata": {"name": "only-in-a-log"}}` + "==== END logs for container a of pod shop/a ====\n"
	}
	want := must(Read(t.Context(), fixture, nil))
	for name, path := range map[string]string{
		"JSON":                         file(t, string(must(yaml.YAMLToJSON([]byte(text))))),
		"UTF-16 with Windows' lines":   file(t, must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n")))),
		"a comment before JSON":        file(t, "# from kubectl cluster-info dump\n"+infoStream),
		"output under any name":        files{"all.txt": infoStream, "notes.txt": "kind regards", "app/logs.txt": strings.ReplaceAll(text, "ip-", "log-")}.folder(t),
		"a warning, and no quotes":     file(t, "Warning: v1 Endpoints is deprecated\n"+strings.ReplaceAll(text, `"***HIDDEN***"`, "***HIDDEN***")),
		"several commands in one file": file(t, twoCommands),
		"cluster-info's folder":        infoFolder.folder(t),
		"cluster-info's output":        file(t, infoStream),
		"must-gather":                  mustGather.folder(t),
		"a bundle":                     bundle().folder(t),
		"a bundle as .tar.gz":          file(t, bundle().tarball()),
		"a bundle as .zip":             file(t, bundle().zipped()),
		"all of it twice":              files{"a.yaml": text, "b.yml": text}.folder(t),
	} {
		got, err := Read(t.Context(), path, nil)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !reflect.DeepEqual(got.items, want.items) {
			t.Errorf("%s gives another cluster:\n%s", name, strings.Join(got.Account, "\n"))
		}
	}
}

func TestWhatCannotBeReadRightIsRefused(t *testing.T) {
	text := string(must(os.ReadFile(fixture)))
	shop := string(must(os.ReadFile("../../../examples/dump/shop.yaml")))
	asJSON, archive, cutPods := string(must(yaml.YAMLToJSON([]byte(text)))), bundle().tarball(), bundle()
	cutPods["bundle/cluster-resources/pods/shop.json"] = cutPods["bundle/cluster-resources/pods/shop.json"][:900]
	for _, c := range [][2]string{
		{"cut off", file(t, text[:strings.Index(text, "- apiVersion: batch")])},
		{"cut off", file(t, asJSON[:len(asJSON)/2])},
		{"cut off", file(t, archive[:len(archive)-4])},
		{"pods/shop.json can't be read", cutPods.folder(t)},
		{"no Kubernetes objects", file(t, "NAME READY\nweb 1/1\n")},
		{"byte-order mark", file(t, must(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(text)))},
		{"two nodes have that name", file(t, strings.Replace(text, "name: ip-b", "name: ip-a", 1))},
		{"cannot name a node", file(t, strings.Replace(text, "name: ip-c", "name: '***HIDDEN***'", 1))},
		{"carriage returns", file(t, strings.ReplaceAll(shop, "\n", "\r"))},
		{`no kind "deployment"`, file(t, strings.Replace(shop, "Deployment", "deployment", 1))},
		{`no kind ""`, file(t, strings.Replace(shop, "kind: Deployment", "", 1))},
		{"more follows", file(t, "{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n{apiVersion: v1, kind: Namespace, metadata: {name: b}}")},
		{"internal form", files{"shop.yaml": shop, "old.json": "{\n\"selfLink\": \"\", \"resourceVersion\": \"1\", \"Items\": [{\"Spec\": {}, \"kind\": 1}]}"}.folder(t)},
		{"mixes manifests", files{"shop.yaml": shop, "pod.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: a, uid: a}, status: {phase: Running}}"}.folder(t)},
		{"it has no name", file(t, strings.Replace(text, "name: ip-c, ", "", 1))},
		{"the limit of 8 GiB", file(t, files{}.tarball(&tar.Header{Name: "pods.json", Size: 9 << 30}))},
		{"the limit of 32 MiB", file(t, files{"pods.json": `[{"kind": "` + strings.Repeat("a", 33<<20)}.tarball())},
	} {
		if _, err := Read(t.Context(), c[1], nil); err == nil || !strings.Contains(err.Error(), c[0]) {
			t.Errorf("got %.300v, want %q", err, c[0])
		}
	}
}

func TestAManifestBesideADumpIsVetted(t *testing.T) {
	text := string(must(os.ReadFile(fixture)))
	const budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {%s}}"
	alone := must(Read(t.Context(), fixture, nil))
	for doubt, added := range map[string]string{
		"cannot be both set":                fmt.Sprintf(budget, "minAvailable: 1, maxUnavailable: 1"),
		`unknown field "spec.minavailable"`: fmt.Sprintf(budget, "minavailable: 1"),
		"there as a manifest too":           "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 9}}",
		`in "policy/v1beta1" any more`:      strings.Replace(fmt.Sprintf(budget, "minAvailable: 1"), "v1", "v1beta1", 1),
		`no kind "Deploymnet"`:              "{apiVersion: apps/v1, kind: Deploymnet, metadata: {name: new, namespace: shop}}",
	} {
		for _, name := range []string{"a.yaml", "z.yaml"} {
			d := must(Read(t.Context(), files{"dump.yaml": text, name: added}.folder(t), nil))
			if doubts := strings.Join(d.Doubts, "\n"); !strings.Contains(doubts, doubt) || !reflect.DeepEqual(d.items, alone.items) {
				t.Errorf("%s is taken, or left out without %q:\n%s", added, doubt, doubts)
			}
		}
	}
	valid := fmt.Sprintf(budget, "minAvailable: 1") + "\n---\n" + string(must(os.ReadFile("../../../examples/dump/shop.yaml")))
	d := must(Read(t.Context(), files{"dump.yaml": text, "more.yaml": valid}.folder(t), nil))
	if doubts := strings.Join(d.Doubts, "\n"); strings.Contains(doubts, "left out") || len(d.items) <= len(alone.items) {
		t.Errorf("valid manifests are left out:\n%s", doubts)
	}
}

func TestAGapInADumpIsTold(t *testing.T) {
	const folder = "bundle/cluster-resources/"
	for _, c := range []struct{ name, text, want string }{
		{"deployments-errors.json", `{"shop": "deployments.apps is forbidden"}`, "deployments-errors.json"},
		{"statefulsets/shop.json", "", "statefulsets/shop.json"},
		{"daemonsets.yaml", "Error from server (Forbidden): daemonsets.apps is forbidden\n", "daemonsets.yaml"},
		{"more.json", `{"kind": "PodList", "apiVersion": "v1", "metadata": {"continue": "abc"}, "items": []}`, "one page of several"},
		{"deployments-errors.json", "[]", ""},
		{"events-errors.json", `["forbidden"]`, ""},
	} {
		f := bundle()
		f[folder+c.name] = c.text
		doubts := strings.Join(must(Read(t.Context(), f.folder(t), nil)).Doubts, "\n")
		if strings.Contains(doubts, "is incomplete") != (c.want != "") || !strings.Contains(doubts, c.want) {
			t.Errorf("%+v gives:\n%s", c, doubts)
		}
	}
}

func TestAnArchiveLeadsNowhere(t *testing.T) {
	const stray = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "stray"}}`
	outside, f := filepath.Join(files{"node.json": stray}.folder(t), "node.json"), bundle()
	f["../up.json"], f["/root.json"] = stray, stray
	d := must(Read(t.Context(), file(t, f.tarball(&tar.Header{Name: "link.json", Typeflag: tar.TypeSymlink, Linkname: outside})), nil))
	if account := strings.Join(d.Account, "\n"); !strings.Contains(account, " 3 Nodes") || !strings.Contains(account, "3 files being a link") {
		t.Error(account)
	}
}

func TestNoSecretsValueIsCopied(t *testing.T) {
	for _, item := range must(Read(t.Context(), fixture, nil)).items {
		if bytes.Contains(item.Data, []byte("hunter2")) || bytes.Contains(item.Data, []byte("aHVudGVyMg")) {
			t.Errorf("%s %s has it", item.Resource, item.Key)
		}
	}
}

func TestAnAnonymisedDumpIsRead(t *testing.T) {
	text := regexp.MustCompile(`uid: [\w-]+`).ReplaceAllString(string(must(os.ReadFile(fixture))), "uid: 00000000-0000")
	d := must(Read(t.Context(), file(t, strings.Replace(text, "    capacity:", "    nodeInfo: {machineID: 00000000}\n    capacity:", 1)), nil))
	if len(d.placed) != 10 {
		t.Errorf("the pods have these UIDs: %v", d.placed)
	}
}
