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
			log, _ := q.log(pod, c.Name, part)
			if _, rest, ok := strings.Cut(log, "\n"+kubeletapi.NotRun); ok {
				lack, _, _ := strings.Cut(rest, "\n")
				findings = append(findings, healthy("the command of container %s is not run, since miniplane does not simulate %s", c.Name, lack).
					fix("say what it does with annotations or a PodProfile"))
				break
			}
		}
	}
	return findings
}

func (q *inquiry) log(pod *corev1.Pod, container string, part url.Values) (string, error) {
	part.Set("container", container)
	log, err := q.client.Bytes(q.ctx, kube.Request{Path: kube.Pods.Path(kube.KeyOf(pod), "log"), Query: part})
	return string(log), err
}

// runsCommand reports whether a container's log shows that its command is run.
func (q *inquiry) runsCommand(pod *corev1.Pod, container string) bool {
	if pod.UID == "" {
		return false
	}
	log, err := q.log(pod, container, url.Values{"limitBytes": {"64"}})
	return err == nil && !strings.HasPrefix(log, kubeletapi.Started)
}

// runningInit tells of the init container that a pod waits for, if there is one, with the end of its log.
func (q *inquiry) runningInit(pod *corev1.Pod) []Finding {
	for _, c := range pod.Spec.InitContainers {
		at := slices.IndexFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name && s.State.Running != nil })
		if at < 0 || c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			continue
		}
		since := pod.Status.InitContainerStatuses[at].State.Running.StartedAt.UTC().Format("15:04:05")
		finding := found("it waits for init container %s, which has been running since %s", c.Name, since)
		log, _ := q.log(pod, c.Name, url.Values{"tailLines": {"3"}, "limitBytes": {"1024"}})
		finding.Details = strings.FieldsFunc(log, func(r rune) bool { return r == '\n' || r == '\r' })
		return []Finding{finding.fix("give it what it waits for, or let it finish; see `minictl logs -n %s %s -c %s`", pod.Namespace, pod.Name, c.Name)}
	}
	return nil
}

func (q *inquiry) throttling(pod *corev1.Pod) []Finding {
	if said := q.said(pod, kubeletapi.ReasonThrottled); said != "" && !podstate.Terminal(pod) {
		return []Finding{healthy("%s", said).fix("have it sleep between rounds, or say with run-for how long it takes")}
	}
	return nil
}
