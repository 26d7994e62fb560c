package controlapi

import (
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// PodCall is a connection between pods of different kubelets, which don't dial each other.
type PodCall struct {
	To kube.Key `json:"to"`
	kubeletapi.Call
}
