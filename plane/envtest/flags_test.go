package envtest

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/plane/envtest/launch"
)

func TestAFlagIsHonouredHarmlessOrRefusedByName(t *testing.T) {
	for _, c := range []struct{ flags, variable, refusal string }{
		{flags: "--v=4 --watch-cache=false --profiling=false --etcd_prefix=/a --storage-media-type=application/json --enable-garbage-collector"},
		{flags: "--feature-gates=WatchList=true,kube:SidecarContainers=true --feature-gates=MemoryQoS=true,AllAlpha=false --emulated-version=1.34"},
		{flags: "--feature-gates=ImageVolume=true,ImageVolume=false"},
		{flags: "--runtime-config=api/all=true,api/alpha=false,api/beta=false,batch/v1beta1"},
		{flags: "--enable-admission-plugins=MutatingAdmissionWebhook,AlwaysAdmit --disable-admission-plugins=ServiceAccount,PodNodeSelector"},

		{flags: "--no-such-flag", refusal: "unknown flag: --no-such-flag"},
		{flags: "--storage-backend=etcd2", refusal: `--storage-backend: "etcd2" is none of`},
		{flags: "stray", refusal: `"stray"`},
		{flags: "--watch-cache=perhaps", refusal: "--watch-cache"},
		{flags: "--oidc-issuer-url=https://a.example", refusal: "cannot honour --oidc-issuer-url=https://a.example"},
		{flags: "--enable-garbage-collector=false", refusal: "cannot honour --enable-garbage-collector=false"},
		{flags: "--emulated-version=1.33", refusal: "cannot honour --emulated-version=1.33"},
		{flags: "--feature-gates=WatchList=false", refusal: "cannot honour --feature-gates=WatchList=false"},
		{flags: "--feature-gates=MemoryQoS=true,ImageVolume=true", refusal: "cannot honour --feature-gates=ImageVolume=true"},
		{flags: "--feature-gates=AllBeta=false", refusal: "cannot honour --feature-gates=AllBeta=false"},
		{flags: "--feature-gates=SidecarContainers=false", refusal: "SidecarContainers to false, feature is locked to true"},
		{flags: "--feature-gates=Nothing=true", refusal: "unrecognized feature gate: Nothing"},
		{flags: "--feature-gates=WatchList", refusal: "WatchList= is neither true nor false"},
		{flags: "--runtime-config=api/all=true", refusal: "cannot honour --runtime-config=api/all=true"},
		{flags: "--runtime-config=resource.k8s.io/v1beta1/deviceclasses", refusal: "cannot honour --runtime-config=resource.k8s.io/v1beta1/deviceclasses"},
		{flags: "--authorization-mode=Node,RBAC", refusal: "cannot honour --authorization-mode=Node"},
		{flags: "--authorization-mode=rbac", refusal: `"rbac" is not a valid mode`},
		{flags: "--enable-admission-plugins=NodeRestriction", refusal: "cannot honour --enable-admission-plugins=NodeRestriction"},
		{flags: "--admission-control=ImagePolicyWebhook", refusal: "cannot honour --enable-admission-plugins=ImagePolicyWebhook"},
		{flags: "--enable-admission-plugins=Nothing", refusal: `no plugin named "Nothing"`},
		{flags: "--enable-admission-plugins=ServiceAccount --disable-admission-plugins=ServiceAccount", refusal: "is in both"},
		{flags: "--service-cluster-ip-range=10.0.0.0", refusal: "--service-cluster-ip-range"},
		{flags: "--service-cluster-ip-range=10.0.0.0/30", refusal: "at least 8 addresses"},
		{flags: "--service-cluster-ip-range=10.0.0.0/24,10.1.0.0/24", refusal: "one range of each IP family"},
		{flags: "--insecure-port=8080 --insecure-bind-address=0.0.0.0", refusal: "give a loopback address"},
		{flags: "--client-ca-file=missing", refusal: "--client-ca-file: open missing"},
		{flags: "--service-account-max-token-expiration=1m", refusal: "between 1 hour"},
		{flags: "--audit-policy-file=missing", refusal: "--audit-policy-file"},
		{flags: "--audit-log-path=- --audit-log-format=xml", refusal: "--audit-log-format"},
		{flags: "--request-timeout=-1s", refusal: "--request-timeout can not be negative"},
		{variable: controllersVariable + "=garbage", refusal: controllersVariable + `: there is no controller named "garbage"`},

		{
			flags:    "--runtime-config=api/all=true --feature-gates=ImageVolume=true --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction",
			variable: ignoreVariable + "=runtime-config,ImageVolume,Node,NodeRestriction",
		},
		{flags: "--feature-gates=ImageVolume=true,EnvFiles=true", variable: ignoreVariable + "=ImageVolume", refusal: "EnvFiles"},
	} {
		name, value, _ := strings.Cut(c.variable, "=")
		f, err := parseFlags(strings.Fields("--etcd-servers=http://127.0.0.1:1 "+c.flags), func(asked string) string { return map[string]string{name: value}[asked] })
		if err == nil {
			_, err = f.standIn(io.Discard)
		}
		if (err == nil) != (c.refusal == "") || err != nil && (!strings.Contains(err.Error(), c.refusal) || strings.Contains(err.Error(), "\n")) {
			t.Errorf("%s %s: got %v, want %q", c.variable, c.flags, err, c.refusal)
		}
	}
}

func TestATokenFileMayBeSavedByASpreadsheet(t *testing.T) {
	path := t.TempDir() + "/tokens.csv"
	if err := os.WriteFile(path, []byte("\ufeffsesame,bob,7\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if users, err := readTokens(path); err != nil || users["sesame"] == nil || users["sesame"].UID != "7" {
		t.Errorf("got %v, %v", users, err)
	}
}

func TestOnlyEnvtestsOwnFoldersCountAsTemporary(t *testing.T) {
	t.Setenv("TMPDIR", "/temp/")
	for dir, want := range map[string]bool{
		"/temp/k8s_test_framework_123": true, "/temp/k8s_test_framework_": false, "/temp/k8s_test_framework_mine": false,
		"/temp/k8s_test_framework_1/..": false, "/temp/mine/k8s_test_framework_1": false, "/home/k8s_test_framework_1": false, "/temp": false, "": false,
	} {
		if launch.IsTemporary(dir) != want {
			t.Errorf("%q is temporary: want %t", dir, want)
		}
	}
}

func TestTheManualNamesEveryFlagThatIsRefused(t *testing.T) {
	manual, err := os.ReadFile("../../docs/envtest.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, list := range fixed {
		for entry := range strings.FieldsSeq(list) {
			if name, _, _ := strings.Cut(entry, "="); !strings.Contains(string(manual), "`--"+name+"`") {
				t.Errorf("the manual does not name --%s", name)
			}
		}
	}
}
