package ui

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

type logView struct {
	Container string `json:"container"`
	// Text is the last lines, and Cut says that there are earlier ones.
	Text string `json:"text"`
	Cut  bool   `json:"cut"`
	// Problem is why there is no text.
	Problem string `json:"problem,omitempty"`
}

func (s *server) logs(q question) (views []logView, _ error) {
	pod, err := kube.For(s.client, kube.Pods).Get(q.Context(), q.id.Key())
	if err != nil {
		return nil, err
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, c := range pod.Spec.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	for _, c := range containers {
		log, err := s.client.Bytes(q.Context(), kube.Request{Path: q.path("log"), Query: url.Values{"container": {c.Name}, "tailLines": {strconv.Itoa(q.limit + 1)}}})
		lines := slices.Collect(strings.Lines(string(log)))
		view := logView{Container: c.Name, Text: strings.Join(lines[max(0, len(lines)-q.limit):], ""), Cut: len(lines) > q.limit}
		if err != nil {
			view.Problem = err.Error()
		}
		views = append(views, view)
	}
	return views, nil
}
