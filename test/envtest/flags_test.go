package envtest

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const auditPolicy = `---
{apiVersion: audit.k8s.io/v1, kind: Policy, omitManagedFields: true, rules: [
  {level: None, users: ["system:apiserver"]},
  {level: None, resources: [{resources: [configmaps], resourceNames: [unseen]}]},
  {level: RequestResponse, resources: [{resources: [configmaps]}], namespaces: [default], omitStages: [RequestReceived]},
  {level: Metadata, resources: [{resources: [secrets]}], namespaces: [default]}]}`

// One environment has every flag at once, since each start of upstream's takes seconds.
func TestFlagsAreHonouredAsUpstreamDoes(t *testing.T) {
	t.Parallel()
	key, proxies := testkit.Must(rsa.GenerateKey(rand.Reader, 2048))(t), testkit.Must(pki.New())(t)
	dir := t.TempDir()
	file := func(name string, content []byte) string {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	keyFile := file("rsa.key", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	onBoth(t, func(t *testing.T, folder string) map[string]string {
		auditLog := filepath.Join(t.TempDir(), "made", "audit.log")
		s := start(t, environment(folder,
			"service-cluster-ip-range=fd00:1::/112,172.30.0.0/28", "advertise-address=2001:db8::1", "service-node-port-range=20000-20010",
			"service-account-issuer=https://new.example", "service-account-issuer=https://old.example", "api-audiences=one,two",
			"service-account-key-file="+keyFile, "service-account-signing-key-file="+keyFile, "service-account-max-token-expiration=2h",
			"token-auth-file="+file("tokens", []byte(`sesame,bob,7,"a,system:masters"`)), "enable-bootstrap-token-auth=true",
			"requestheader-client-ca-file="+file("proxies.crt", proxies.CACert), "requestheader-allowed-names=proxy",
			"requestheader-username-headers=X-User", "requestheader-group-headers=X-Group", "requestheader-extra-headers-prefix=X-Extra-",
			"allow-privileged=false", "default-not-ready-toleration-seconds=0", "default-unreachable-toleration-seconds=7",
			"enable-admission-plugins=DenyServiceExternalIPs", "disable-admission-plugins=ServiceAccount,Priority",
			"runtime-config=batch/v1=false,apps/v1/daemonsets=false", "feature-gates=SidecarContainers=true,MemoryQoS=true", "min-request-timeout=1",
			"audit-policy-file="+file("policy.yaml", []byte(auditPolicy)), "audit-log-path="+auditLog, "audit-log-maxsize=10", "watch-cache=false",
		))
		said := map[string]string{}
		checkAudit(s, auditLog, said)
		checkServices(s, said)
		checkAccountTokens(s, key, said)
		checkUsers(s, proxies)

		s.want(s.get("/api"), http.StatusOK, `"serverAddress":"[2001:db8::1]:`)
		s.want(s.get("/api/v1/namespaces?limit=1&resourceVersion=0"), http.StatusOK, `"continue":`)
		s.want(s.get("/apis/batch/v1/jobs"), http.StatusNotFound)
		s.want(s.get("/apis/apps/v1/daemonsets"), http.StatusNotFound)
		s.want(s.get("/apis/apps/v1/deployments"), http.StatusOK)
		s.want(s.get("/api/v1/podtemplates?watch=1"), http.StatusOK) // it ends
		s.want(s.post(pods, "{metadata: {name: a}, spec: {priorityClassName: none, containers: [{name: a, image: a}]}}"), http.StatusCreated,
			`not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":0`, `"tolerationSeconds":7`)
		const privileged = "{metadata: {name: b}, spec: {containers: [{name: a, image: a, securityContext: {privileged: true}}]}}"
		said["a privileged pod"] = s.want(s.post(pods, privileged), http.StatusUnprocessableEntity, "disallowed by cluster policy").body
		said["a privileged template"] = s.want(s.post("/api/v1/namespaces/default/podtemplates", "{metadata: {name: b}, template: "+privileged+"}"), http.StatusUnprocessableEntity).body
		return said
	})
}

var (
	listedFlag = regexp.MustCompile(`(?m)^ +(?:-\w, )?--([\w-]+)( \S+)?  .*?(?:\(default "?\[?([^()]*?)\]?"?\))?$`)
	listedGate = regexp.MustCompile(`kube:(\w+)=true\|false \(\w+ - default=(\w+)\)`)
)

func TestEveryFlagAndGateOfUpstreamsIsTakenAtItsDefault(t *testing.T) {
	t.Parallel()
	help := string(testkit.Must(exec.Command(testkit.UpstreamProgram(t, "kube-apiserver"), "--help").Output())(t))
	var args, gates []string
	for _, flag := range listedFlag.FindAllStringSubmatch(help, -1) {
		zero := map[string]string{"": "false", " int": "0", " float": "0", " float32": "0", " Level": "0", " duration": "0s", " ip": "127.0.0.1"}[flag[2]]
		if flag[1] != "help" && flag[1] != "version" {
			args = append(args, "--"+flag[1]+"="+cmp.Or(flag[3], zero))
		}
	}
	for _, gate := range listedGate.FindAllStringSubmatch(help, -1) {
		if gate[1] != "AllBeta" { // naming it switches off those that are on
			gates = append(gates, "feature-gates="+gate[1]+"="+gate[2])
		}
	}
	if len(args) < 150 || len(gates) < 100 {
		t.Fatalf("upstream's help seems to list %d flags and %d gates", len(args), len(gates))
	}
	if out, err := exec.Command(filepath.Join(ours(t), "kube-apiserver"), append(args, "--version")...).CombinedOutput(); err != nil {
		t.Errorf("it ends with %v, and prints %s", err, out)
	}
	start(t, environment(ours(t), gates...))
}

var drawn = regexp.MustCompile(`fd00:1::[0-9a-f]{3,4}\b|172\.30\.0\.\d+`)

func checkServices(s server, said map[string]string) {
	note := func(what string, r reply) {
		if r.code < http.StatusBadRequest {
			spec := decode[corev1.Service](s.t, r).Spec
			r.body = fmt.Sprint(spec.ClusterIP, spec.ClusterIPs, spec.IPFamilies, *spec.IPFamilyPolicy)
		}
		said[what] = drawn.ReplaceAllStringFunc(r.String(), func(address string) string { return address[:4] })
	}
	create := func(name, spec string) reply {
		return s.post(services, fmt.Sprintf("{metadata: {name: %s}, spec: {ports: [{port: 1}], %s}}", name, spec))
	}
	s.want(s.get(services+"/kubernetes"), http.StatusOK, `"clusterIP":"fd00:1::1"`)
	s.want(create("chosen", "ipFamilyPolicy: RequireDualStack, clusterIP: 172.30.0.9, clusterIPs: [172.30.0.9, 'fd00:1::9']"), http.StatusCreated, `["IPv4","IPv6"]`)
	s.want(s.get("/apis/networking.k8s.io/v1/ipaddresses/fd00:1::9"), http.StatusOK, `"name":"chosen"`, "IPv6")
	s.want(create("drawn", "ipFamilyPolicy: PreferDualStack, type: NodePort"), http.StatusCreated, `"clusterIPs":["fd00:1::`, `","172.30.0.`, `"nodePort":200`)
	s.want(create("external", "externalIPs: [192.0.2.2]"), http.StatusForbidden)
	s.want(s.post(services, "{metadata: {name: port}, spec: {type: NodePort, ports: [{port: 1, nodePort: 30000}]}}"), http.StatusUnprocessableEntity, "20000-20010")
	for i, spec := range []string{
		"", "ipFamilies: [IPv4]", "ipFamilies: [IPv4], ipFamilyPolicy: PreferDualStack", "ipFamilies: [IPv4, IPv6]", "clusterIP: None",
		"clusterIP: None, selector: {a: a}, ipFamilyPolicy: PreferDualStack", "clusterIP: 10.0.0.7", "clusterIP: 'fd00:1::9'", "clusterIP: 'fd00:2::9'",
		"clusterIP: 'fd00:1::7', clusterIPs: ['fd00:1::7', 172.30.0.9], ipFamilyPolicy: PreferDualStack", "clusterIP: 'fd00:1::8', ipFamilyPolicy: RequireDualStack",
	} {
		note("a Service with "+spec, create(fmt.Sprint("s", i), spec))
	}
	for i, change := range []string{
		"selector: {a: a}", "clusterIPs: null, ipFamilies: null", "clusterIPs: [172.30.0.9]", "clusterIPs: [172.30.0.9, 'fd00:1::a']", "ipFamilies: [IPv4]",
		"ipFamilyPolicy: SingleStack", "ipFamilyPolicy: PreferDualStack",
	} {
		note(fmt.Sprint("change ", i, " of a Service, to ", change), s.do(http.MethodPatch, services+"/chosen", "spec: {"+change+"}"))
	}
	s.want(create("freed", "clusterIP: 'fd00:1::9'"), http.StatusCreated)
}

func checkAccountTokens(s server, key *rsa.PrivateKey, said map[string]string) {
	t := s.t
	account := decode[corev1.ServiceAccount](t, s.want(s.post(accounts, "metadata: {name: a}"), http.StatusCreated))
	issued := decode[authenticationv1.TokenRequest](t, s.want(s.post(accounts+"/a/token", "spec: {expirationSeconds: 86400}"), http.StatusCreated,
		`"audiences":["one","two"],"expirationSeconds":7200`))
	said["the keys"] = s.want(s.get("/openid/v1/jwks"), http.StatusOK).body
	s.want(s.get("/.well-known/openid-configuration"), http.StatusOK, `"issuer":"https://new.example"`, `"jwks_uri":"https://[2001:db8::1]:`, `["RS256"]`)
	published := decode[map[string][]pki.WebKey](t, s.get("/openid/v1/jwks"))["keys"][0]
	public := &rsa.PublicKey{N: new(big.Int).SetBytes(testkit.Must(base64.RawURLEncoding.DecodeString(published.Modulus))(t)), E: key.E}
	token := testkit.Must(jwt.Parse(issued.Status.Token, func(*jwt.Token) (any, error) { return public, nil }, jwt.WithIssuer("https://new.example")))(t)
	if token.Header["kid"] != published.ID {
		t.Errorf("the token names the key %v, and that is %s", token.Header["kid"], published.ID)
	}
	s.want(s.withToken(issued.Status.Token).post(whoAmI, "{}"), http.StatusCreated, "system:serviceaccount:default:a")

	signed := func(issuer, audience string, of *pki.ServiceAccountClaims) reply {
		claims := pki.Claims{ServiceAccount: of, RegisteredClaims: jwt.RegisteredClaims{
			Issuer: issuer, Subject: "system:serviceaccount:default:a", Audience: []string{audience}, ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour)),
		}}
		return s.withToken(testkit.Must(jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(key))(t)).post(whoAmI, "{}")
	}
	of := &pki.ServiceAccountClaims{Namespace: "default", ServiceAccount: pki.Bound{Name: "a", UID: string(account.UID)}}
	s.want(signed("https://old.example", "two", of), http.StatusCreated)
	s.want(signed("https://other.example", "two", of), http.StatusUnauthorized)
	s.want(signed("https://new.example", "three", of), http.StatusUnauthorized)
	s.want(signed("https://new.example", "one", nil), http.StatusUnauthorized)
}

func checkUsers(s server, proxies *pki.Authority) {
	s.want(s.withToken("sesame").post(whoAmI, "{}"), http.StatusCreated, `"username":"bob","uid":"7","groups":["a","system:masters","system:authenticated"]`)

	s.want(s.post("/api/v1/namespaces/kube-system/secrets", `{metadata: {name: bootstrap-token-abcdef}, type: bootstrap.kubernetes.io/token, stringData: {
		token-id: abcdef, token-secret: 0123456789abcdef, usage-bootstrap-authentication: "true", auth-extra-groups: "system:bootstrappers:a"}}`), http.StatusCreated)
	testkit.Eventually(s.t, func() error {
		if r := s.withToken("abcdef.0123456789abcdef").post(whoAmI, "{}"); !strings.Contains(r.body, `"system:bootstrap:abcdef","groups":["system:bootstrappers","system:bootstrappers:a",`) {
			return fmt.Errorf("%s", r)
		}
		return nil
	})
	s.want(s.withToken("abcdef.0123456789abcdee").post(whoAmI, "{}"), http.StatusUnauthorized)

	through := func(name string) reply {
		proxy, pair := s.with("X-User", "eve", "X-Group", "g", "X-Extra-Why", "so"), testkit.Must(proxies.Issue(pki.Subject{Name: name}))(s.t)
		proxy.config.CertData, proxy.config.KeyData = pair.Cert, pair.Key
		return proxy.post(whoAmI, "{}")
	}
	s.want(through("proxy"), http.StatusCreated, `"username":"eve","groups":["g","system:authenticated"],"extra":{"why":["so"]}`)
	s.want(through("another"), http.StatusUnauthorized)
	s.want(s.with("X-User", "eve").post(whoAmI, "{}"), http.StatusForbidden, "system:anonymous")
	s.want(s.get("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"), http.StatusOK, `"requestheader-username-headers":"[\"X-User\"]"`)
}

var varying = regexp.MustCompile(`"(auditID|uid|resourceVersion|\w*Timestamp)":"[^"]*"|X509SHA256=\w+|,?"apiserver.latency.k8s.io/[^"]*":"[^"]*",?`)

func checkAudit(s server, path string, said map[string]string) {
	const secrets = "/api/v1/namespaces/default/secrets"
	s.get(configMaps + "/unseen")
	s.post(configMaps, "{metadata: {name: a}, data: {a: b}}")
	s.do(http.MethodPatch, configMaps+"/a", "data: {a: c}")
	s.get(configMaps + "/none")
	s.with().get(configMaps)
	s.do(http.MethodDelete, configMaps+"/a", "propagationPolicy: Background")
	s.with("Authorization", "Bearer sesame", "Impersonate-User", "ann").get(configMaps)
	binary := rest.CopyConfig(s.config)
	binary.UserAgent, binary.ContentType = "suite", "application/vnd.kubernetes.protobuf"
	testkit.Must(kubernetes.NewForConfigOrDie(binary).CoreV1().ConfigMaps("default").Create(s.t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "b"}}, metav1.CreateOptions{}))(s.t)
	s.post(secrets, "{metadata: {name: a}, stringData: {password: hush}}")
	s.get(secrets + "?watch=1&timeoutSeconds=1")

	var lines []string
	testkit.Eventually(s.t, func() error {
		lines = strings.Split(strings.TrimSpace(string(testkit.Must(os.ReadFile(path))(s.t))), "\n")
		if len(lines) != 12 {
			return fmt.Errorf("the audit log has %d lines:\n%s", len(lines), strings.Join(lines, "\n"))
		}
		return nil
	})
	all := reply{http.StatusOK, strings.Join(lines, "\n")}
	s.want(all, http.StatusOK, `"requestObject":{"data":{"a":"c"}}`, `"impersonatedUser":{"username":"ann"`, `decision":"forbid"`, `"stage":"ResponseStarted"`)
	if text := all.body; strings.Contains(text, "unseen") || strings.Contains(text, "password") || strings.Contains(text, "managedFields") {
		s.t.Errorf("the audit log has what its policy leaves out:\n%s", text)
	}
	for _, line := range lines {
		event := decode[map[string]any](s.t, reply{body: line})
		sorted := string(testkit.Must(json.Marshal(event))(s.t))
		said[fmt.Sprint("the audit of ", event["verb"], event["requestURI"], event["stage"], len(said))] = varying.ReplaceAllString(sorted, "")
	}
}
