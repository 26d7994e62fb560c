package podenv

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{"$(A)/$(A)": "a/a", "$$(A)": "$(A)", "$$$(A)": "$a", "$(B) $A $": "$(B) $A $", "$(A": "$(A"} {
		if got := Expand(text, []string{"A=a"}); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestVariablesThatDoubleAreRefused(t *testing.T) {
	c := corev1.Container{Env: []corev1.EnvVar{{Name: "V0", Value: "x"}}}
	for i := range 60 {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("V", i+1), Value: fmt.Sprintf("$(V%d)$(V%[1]d)", i)})
	}
	if _, err := new(Reader).Environment(t.Context(), &c); err == nil || !strings.Contains(err.Error(), "more than") {
		t.Errorf("got %v, want the limit named", err)
	}
}

func FuzzEscapedTextExpandsToItself(f *testing.F) {
	f.Add("$(A) $$ $( )")
	f.Fuzz(func(t *testing.T, text string) {
		if got := Expand(strings.ReplaceAll(text, "$", "$$"), []string{"A=a"}); got != text {
			t.Errorf("got %q", got)
		}
	})
}

func TestCommand(t *testing.T) {
	for want, c := range map[string]corev1.Container{
		"entry $(A)":   {},
		"entry a $(B)": {Args: []string{"$(A)", "$(B)"}},
		"a":            {Command: []string{"$(A)"}},
		"own $(A)":     {Command: []string{"own"}, Args: []string{"$$(A)"}},
	} {
		if got := strings.Join(Command(&c, []string{"entry"}, []string{"$(A)"}, []string{"A=old", "A=a"}), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestVariablesOfAService(t *testing.T) {
	service := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.7", Ports: []corev1.ServicePort{{Name: "dns-udp", Port: 53, Protocol: corev1.ProtocolUDP}}}}
	service.Name = "my-dns"
	want := "MY_DNS_SERVICE_HOST=10.96.0.7 MY_DNS_SERVICE_PORT=53 MY_DNS_SERVICE_PORT_DNS_UDP=53 MY_DNS_PORT=udp://10.96.0.7:53 " +
		"MY_DNS_PORT_53_UDP=udp://10.96.0.7:53 MY_DNS_PORT_53_UDP_PROTO=udp MY_DNS_PORT_53_UDP_PORT=53 MY_DNS_PORT_53_UDP_ADDR=10.96.0.7"
	if got := strings.Join(variablesOf(service), " "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	service.Spec.ClusterIP = corev1.ClusterIPNone
	if got := variablesOf(service); got != nil {
		t.Errorf("a headless Service has %q", got)
	}
}
