// Package clustertest gives a Go test a cluster of its own, and tries an operator with a fault at each of its writes.
//
// It is part of the Go API that releases keep.
package clustertest

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// How much a failing test is shown.
const (
	lastWrites   = 30
	lastWarnings = 20
)

// Start runs a cluster that stops when the test ends. If the cluster can't start, the test fails.
// A test that fails is shown the cluster's last writes and its Warning events. Unless the options
// have a Logger, the errors that the cluster logs go to the test's log.
func Start(t testing.TB, options cluster.Options) *cluster.Cluster {
	t.Helper()
	c := start(t, options)
	t.Cleanup(func() {
		t.Helper()
		defer func() {
			c.Stop()
			c = nil // a parallel test keeps its cleanups until its parent ends
		}()
		if !t.Failed() {
			return
		}
		if text, err := postMortem(c); err != nil {
			t.Logf("the cluster's last writes can't be shown: %v", err)
		} else {
			t.Log(text)
		}
	})
	return c
}

// start leaves it to the caller to stop the cluster.
func start(t testing.TB, options cluster.Options) *cluster.Cluster {
	t.Helper()
	if options.Logger == nil {
		log := &testLog{t: t}
		t.Cleanup(log.close)
		options.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelError}))
	}
	c, err := cluster.Start(t.Context(), options)
	if err != nil {
		t.Fatalf("starting a cluster: %v", err)
	}
	return c
}

func postMortem(c *cluster.Cluster) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	client, err := kube.NewClient(c.RESTConfig())
	if err != nil {
		return "", err
	}
	writes, err := controlapi.Trace(ctx, client, controlapi.TraceQuery{Last: lastWrites})
	if err != nil {
		return "", err
	}
	text := &strings.Builder{}
	text.WriteString("the cluster's last writes:\n")
	if err := (&controlapi.TraceTable{Out: text}).Print(writes...); err != nil {
		return "", err
	}

	warnings, err := kube.For(client, kube.Events).List(ctx, "", metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
	if err != nil {
		fmt.Fprintf(text, "its Warning events can't be shown: %v\n", err)
	} else if len(warnings) > 0 {
		text.WriteString("its Warning events:\n")
	}
	slices.SortStableFunc(warnings, func(a, b *corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	for _, e := range last(warnings, lastWarnings) {
		fmt.Fprintf(text, "%s/%s  %s (x%d): %s\n", strings.ToLower(e.InvolvedObject.Kind), e.InvolvedObject.Name, e.Reason, max(e.Count, 1), e.Message)
	}
	return text.String(), nil
}

func last[T any](list []T, n int) []T { return list[max(0, len(list)-n):] }
