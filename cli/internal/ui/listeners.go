package ui

import (
	"cmp"
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// listeners asks the kubelets, since only they know what a script has opened. One pod answers for those of its owner.
type listeners struct {
	*server
	question
	known map[listener]bool
	// unknown counts the pods that are only taken to listen.
	unknown int
}

type listener struct {
	owner string
	port  uint16
}

func (l *listeners) listens(o netpath.Outcome, protocol corev1.Protocol) bool {
	const mostAsked = 50
	pod := l.world.Get(mirror.ID{Kind: mirror.Pod, Namespace: o.Pods[0].Namespace, Name: o.Pods[0].Name})
	key := listener{cmp.Or(string(first(pod.Owners).UID), string(pod.UID)) + pod.Labels["controller-revision-hash"], o.To.Port()}
	if open, asked := l.known[key]; asked {
		return open
	}
	l.known[key] = true
	if l.past || len(l.known) > mostAsked {
		l.unknown++
		return true
	}
	answer, err := kube.JSON[kubeletapi.Answer](l.Context(), l.client, kube.Request{Path: controlapi.PathListener, Query: url.Values{
		"namespace": {pod.Namespace}, "name": {pod.Name},
		"port": {strconv.Itoa(int(key.port))}, "protocol": {string(protocol)}, "targeted": {strconv.FormatBool(o.Targeted)},
	}})
	if err != nil {
		l.unknown++
		return true
	}
	l.known[key] = answer.Manner != kubeletapi.Closed
	return l.known[key]
}
