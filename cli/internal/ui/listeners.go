package ui

import (
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// mostAsked bounds the requests that one answer costs.
const mostAsked = 200

// listeners asks the kubelets, since only they know what a script has opened.
type listeners struct {
	*server
	question
	known map[listener]bool
	// unknown counts the pods that are only taken to listen.
	unknown int
}

type listener struct {
	pod      kube.Key
	port     uint16
	protocol corev1.Protocol
	// targeted says that a Service leads there.
	targeted bool
}

func (l *listeners) listens(at listener) bool {
	if open, asked := l.known[at]; asked {
		return open
	}
	l.known[at] = true
	if l.past || len(l.known) > mostAsked {
		l.unknown++
		return true
	}
	answer, err := kube.JSON[kubeletapi.Answer](l.Context(), l.client, kube.Request{Path: controlapi.PathListener, Query: url.Values{
		"namespace": {at.pod.Namespace}, "name": {at.pod.Name},
		"port": {strconv.Itoa(int(at.port))}, "protocol": {string(at.protocol)}, "targeted": {strconv.FormatBool(at.targeted)},
	}})
	if err != nil {
		l.unknown++
		return true
	}
	l.known[at] = answer.Manner != kubeletapi.Closed
	return l.known[at]
}
