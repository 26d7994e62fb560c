package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

var (
	whatifLoad  = measure{name: "loading a dump of 30,000 pods on 1,000 nodes", unit: "s"}
	whatifTime  = measure{name: "whatif on that dump", unit: "s"}
	whatifRatio = measure{name: "the same", unit: "times the load"}
)

// whatif asks all the questions of a dump whose workloads are of many sizes, so that no two nodes are alike.
func whatif(ctx context.Context, b *bench) error {
	nodes, singles := 1000/b.scale, 100/b.scale
	var wanted []*appsv1.Deployment
	for _, class := range []struct{ size, count int }{{100, 100}, {50, 300}, {10, 400}, {3, 300}, {1, 100}} {
		for _, d := range deploymentsOf(fmt.Sprint("of", class.size), class.count/b.scale, false) {
			*d.Spec.Replicas = int32(class.size)
			wanted = append(wanted, d)
		}
	}
	return b.with(ctx, nodes, func(t *target) error {
		if err := t.prepare(ctx, nodes); err != nil {
			return err
		}
		_, err := t.rollOutThese(ctx, wanted)
		if err = errors.Join(err, t.surround(ctx, wanted), t.skip(ctx, 0)); err != nil {
			return err
		}
		dump, err := t.dumpAndStop(ctx)
		if err != nil {
			return err
		}
		var load time.Duration
		err = t.with(ctx, ownNodes, func(t *target) error {
			err := t.skip(ctx, 0)
			load = time.Since(t.launched)
			return err
		}, "--from-dump", dump)
		if err != nil {
			return err
		}
		began := time.Now()
		if err := t.askWhatIf(ctx, dump, singles); err != nil {
			return err
		}
		took := time.Since(began)
		t.record(whatifLoad, load.Seconds())
		t.record(whatifTime, took.Seconds())
		t.record(whatifRatio, took.Seconds()/load.Seconds())
		return nil
	})
}

// surround gives every fourth Deployment a Service and, if it has pods to spare, a budget.
func (t *target) surround(ctx context.Context, all []*appsv1.Deployment) error {
	var chosen []*appsv1.Deployment
	for i := 0; i < len(all); i += 4 {
		chosen = append(chosen, all[i])
	}
	return runner.Parallel(chosen, func(d *appsv1.Deployment) error {
		named := metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name}
		_, err := kube.For(t.client, kube.Services).Create(ctx, &corev1.Service{
			ObjectMeta: named, Spec: corev1.ServiceSpec{Selector: d.Spec.Selector.MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}},
		})
		if err == nil && *d.Spec.Replicas > 1 {
			_, err = kube.For(t.client, kube.PodDisruptionBudgets).Create(ctx, &policyv1.PodDisruptionBudget{
				ObjectMeta: named, Spec: policyv1.PodDisruptionBudgetSpec{Selector: d.Spec.Selector, MaxUnavailable: new(intstr.FromString("25%"))},
			})
		}
		return err
	})
}

// askWhatIf makes sure that each workload of one pod is found to go down with its zone, with its node and in the drain.
func (t *target) askWhatIf(ctx context.Context, dump string, singles int) error {
	command := t.command(ctx, "whatif", dump, "-o", "json")
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		return errors.Join(fmt.Errorf("whatif did not exit with 1:\n%s", &complaints), err)
	}
	var report struct {
		Findings []struct{ Name, Effect, When string }
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return fmt.Errorf("%w\n%s", err, &complaints)
	}
	down := map[string]int{}
	for _, f := range report.Findings {
		if f.Effect == "down" {
			down[f.Name]++
		}
	}
	for _, d := range deploymentsOf("of1", singles, false) {
		if down[d.Name] != 3 {
			return fmt.Errorf("%s was found to go down in %d questions, not 3", d.Name, down[d.Name])
		}
	}
	return nil
}
