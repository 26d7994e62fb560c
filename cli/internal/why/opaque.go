package why

import (
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// unrunCommands tells of the containers whose command is not run, as their logs do.
func (q *inquiry) unrunCommands(pod *corev1.Pod) (findings []Finding) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if pod.Spec.NodeName == "" || len(c.Command)+len(c.Args) == 0 {
			continue
		}
		// A log that can't be had, for want of a right, a start or a node, only costs this hint.
		for _, part := range []url.Values{{"limitBytes": {"16384"}}, {"tailLines": {"20"}}} {
			part.Set("container", c.Name)
			log, _ := q.client.Bytes(q.ctx, kube.Request{Path: kube.Pods.Path(kube.KeyOf(pod), "log"), Query: part})
			if _, rest, ok := strings.Cut(string(log), "\n"+kubeletapi.NotRun); ok {
				lack, _, _ := strings.Cut(rest, "\n")
				findings = append(findings, healthy("the command of container %s is not run, since miniplane does not simulate %s", c.Name, lack).
					fix("say what it does with annotations or a PodProfile"))
				break
			}
		}
	}
	return findings
}

func (q *inquiry) throttling(pod *corev1.Pod) []Finding {
	if said := q.said(pod, kubeletapi.ReasonThrottled); said != "" && !podstate.Terminal(pod) {
		return []Finding{healthy("%s", said).fix("have it sleep between rounds, or say with run-for how long it takes")}
	}
	return nil
}
