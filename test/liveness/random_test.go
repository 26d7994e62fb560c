package liveness

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/miniplane/miniplane/test/internal/stage"
)

// dice makes random manifests that Kubernetes accepts, however little sense they make.
type dice struct{ *rand.Rand }

func (d dice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

// some picks from each group with a chance of one in three.
func (d dice) some(separator string, groups ...[]string) string {
	var picked []string
	for _, group := range groups {
		if d.IntN(3) == 0 {
			picked = append(picked, d.of(group...))
		}
	}
	return strings.Join(picked, separator)
}

func (d dice) node() string { return d.of("node-1", "node-2", "node-3") }

func join(entries ...string) string {
	var kept []string
	for _, entry := range entries {
		if entry != "" {
			kept = append(kept, entry)
		}
	}
	return strings.Join(kept, ", ")
}

func (d dice) app(name string) stage.App {
	mine := "labelSelector: {matchLabels: {app: " + name + "}}"
	claim := "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	return stage.App{
		Name: name, Image: d.of("a", "b"),
		Simulate: d.some(" ",
			[]string{"start-after=20s", "ready-after=1m", "ready=false", "live=false", "image-pull=fail"},
			[]string{"run-for=0s", "run-for=40s exit-code=1", "run-for=0s exit-code=2", "stop-after=1h"},
			[]string{"cpu=3", "memory=2Gi"},
		),
		PodSpec: d.some(", ",
			[]string{"nodeName: " + d.node(), "nodeName: absent", "nodeSelector: {kubernetes.io/hostname: " + d.node() + "}"},
			[]string{"tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: " + d.of("0", "1", "30", "-1") + "}]", "tolerations: [{operator: Exists}]"},
			[]string{"terminationGracePeriodSeconds: 0", "priorityClassName: high", "serviceAccountName: absent"},
			[]string{
				"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, " + mine + "}]}}",
				"topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, " + mine + "}]",
			},
			[]string{"initContainers: [{name: init, image: a}]", "initContainers: [{name: side, image: a, restartPolicy: Always}]"},
			[]string{"volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: " + claim + "}}}]", "volumes: [{name: v, configMap: {name: absent}}]"},
		),
		Container: d.some(", ",
			[]string{"resources: {requests: {cpu: " + d.of("100m", "3", "7", "100") + "}}", "resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}"},
			[]string{"ports: [{containerPort: 80, hostPort: 80}]", "readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 5}"},
		),
	}
}

// workload returns a manifest of the kind that goes with the name's first letter.
func (d dice) workload(name string) string {
	app, replicas := d.app(name), fmt.Sprintf("replicas: %d", d.IntN(5))
	switch name[0] {
	case 'd':
		app.Spec = join(replicas, d.some(", ",
			[]string{"strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}", "strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}"},
			[]string{"minReadySeconds: 10", "revisionHistoryLimit: 0", "progressDeadlineSeconds: 15"},
		))
		return app.As("Deployment") + d.companion("Deployment", app)
	case 's':
		app.Spec = join(replicas, "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]",
			d.some(", ", []string{"persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}"}, []string{"updateStrategy: {rollingUpdate: {partition: 1}}"}))
		return app.As("StatefulSet") + d.companion("StatefulSet", app)
	case 'n':
		app.Spec = d.some("", []string{"updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"})
		return app.As("DaemonSet")
	case 'r':
		app.Spec = replicas
		return app.As("ReplicaSet")
	}
	app.Spec = d.some(", ",
		[]string{"completions: 3, parallelism: 2", "completionMode: Indexed, completions: 3, parallelism: 3, backoffLimitPerIndex: 1"},
		[]string{"podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}", "activeDeadlineSeconds: 30"},
		[]string{"ttlSecondsAfterFinished: 0"},
	)
	app.PodSpec = join("restartPolicy: Never", app.PodSpec)
	if name[0] == 'c' {
		return app.CronJob(`schedule: "*/5 * * * *", concurrencyPolicy: ` + d.of("Allow", "Forbid", "Replace"))
	}
	return app.Job()
}

// companion returns an object that watches over a workload, or none.
func (d dice) companion(kind string, app stage.App) string {
	target := fmt.Sprintf("{apiVersion: apps/v1, kind: %s, name: %s}", kind, app.Name)
	return d.of("",
		app.Service("ports: [{port: 80}]"),
		stage.Object("policy/v1", "PodDisruptionBudget", app.Name, "spec: {minAvailable: 1, selector: {matchLabels: {app: "+app.Name+"}}}"),
		stage.Object("autoscaling/v2", "HorizontalPodAutoscaler", app.Name, "spec: {maxReplicas: 6, scaleTargetRef: "+target+"}"),
		stage.Object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", app.Name, "spec: {targetRef: "+target+"}"),
		stage.Object("v1", "ResourceQuota", "quota", "spec: {hard: {pods: "+d.of("'3'", "'30'")+"}}"),
	)
}
