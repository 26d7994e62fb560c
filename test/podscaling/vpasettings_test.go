package podscaling

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestTheRecommendersFlagsReachThePods(t *testing.T) {
	options, flags := cluster.Options{Nodes: 1}, pflag.NewFlagSet("", pflag.ContinueOnError)
	options.ControllerOptions.AddFlags(flags)
	testkit.Check(t, flags.Parse([]string{"--recommendation-margin-fraction=0", "--round-cpu-millicores=25", "--container-recommendation-max-allowed-memory=200Mi"}))
	s := stage.With(t, options)
	s.Apply(hungry().As("Deployment") + vertical("shop", ""))
	s.Skip(5 * time.Minute)
	s.Want("the end of the bucket of 500m, rounded up", requests(s), "[525m 525m]")
	s.Want("memory", s.Pods("shop")[0].Spec.Containers[0].Resources.Requests.Memory(), "200Mi")
}

func TestAVPAFieldThatWouldDoNothingIsRefused(t *testing.T) {
	s := stage.New(t)
	ofContainer := func(members string) string {
		return "resourcePolicy: {containerPolicies: [{containerName: main, " + members + "}]}"
	}
	for field, spec := range map[string]string{
		"spec.startupBoost":                "startupBoost: {cpu: {type: Factor, factor: 2}}",
		"[0].startupBoost":                 ofContainer("startupBoost: {cpu: {type: Factor, factor: 2}}"),
		"oomBumpUpRatio":                   ofContainer("oomBumpUpRatio: '0.5'"),
		"oomMinBumpUp":                     ofContainer("oomMinBumpUp: '-1'"),
		"memoryAggregationIntervalSeconds": ofContainer("memoryAggregationIntervalSeconds: 0"),
		"memoryAggregationIntervalCount":   ofContainer("memoryAggregationIntervalCount: 0"),
		"evictAfterOOMSeconds":             "updatePolicy: {evictAfterOOMSeconds: 0}",
	} {
		var a vpav1.VerticalPodAutoscaler
		testkit.Check(t, yaml.UnmarshalStrict([]byte("{metadata: {name: shop, namespace: default}, spec: {targetRef: "+ofShop+", "+spec+"}}"), &a))
		if _, err := kube.For(s.Client, kube.VerticalPodAutoscalers).Create(t.Context(), &a); err == nil || !strings.Contains(err.Error(), field+": ") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
