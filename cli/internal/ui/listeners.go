package ui

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// mostAsked bounds the requests that one answer costs.
const mostAsked = 200

// listeners asks once about each port, for one question.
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
	answer, err := why.AskListener(l.Context(), l.client, at.pod, netpath.Port{Number: int32(at.port), Protocol: at.protocol}, at.targeted)
	if err != nil {
		l.unknown++
		return true
	}
	l.known[at] = answer.Manner != kubeletapi.Closed
	return l.known[at]
}
