package lifecycle

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// portError says why a probe or a hook has no port to call, if it has none. A name that the container
// does not declare is read as a number, whence upstream's words.
func portError(c *corev1.Container, http *corev1.HTTPGetAction, tcp *corev1.TCPSocketAction) error {
	var port intstr.IntOrString
	if http != nil {
		port = http.Port
	} else if tcp != nil {
		port = tcp.Port
	}
	if port.Type == intstr.Int || slices.ContainsFunc(c.Ports, func(declared corev1.ContainerPort) bool { return declared.Name == port.StrVal }) {
		return nil
	}
	_, err := strconv.Atoi(port.StrVal)
	return err
}
