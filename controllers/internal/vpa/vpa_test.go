package vpa

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/controllers/internal/vpa/usage"
	"github.com/miniplane/miniplane/internal/model/advice"
)

var noon = time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)

func cpu(amount string) corev1.ResourceList {
	if amount == "" {
		return nil
	}
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

// recommending returns an autoscaler that recommends 587m, within 400m and 900m.
func recommending(policies ...vpav1.ContainerResourcePolicy) *autoscaler {
	return &autoscaler{
		Spec: vpav1.VerticalPodAutoscalerSpec{ResourcePolicy: &vpav1.PodResourcePolicy{ContainerPolicies: policies}},
		Status: vpav1.VerticalPodAutoscalerStatus{Recommendation: &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{
			{ContainerName: "main", LowerBound: cpu("400m"), Target: cpu("587m"), UpperBound: cpu("900m")},
		}}},
	}
}

func podWith(request, limit string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: request},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: cpu(request), Limits: cpu(limit)}}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

func TestFloorsAndClamps(t *testing.T) {
	tiny := steady(1, 1<<20)
	if got := usual().recommendation(recommending(), "main", 1, tiny, usage.Default); got.Target.Cpu().MilliValue() != 25 || got.LowerBound.Memory().Value() != 262144000 {
		t.Errorf("VC2: got %v", got)
	}
	p := advice.Policy{ContainerResourcePolicy: vpav1.ContainerResourcePolicy{MinAllowed: cpu("50m"), MaxAllowed: cpu("400m"), ControlledResources: &[]corev1.ResourceName{corev1.ResourceCPU}}}
	got := p.Recommendation("main", advice.Range{Lower: 1, Target: 587, Upper: 1000}, advice.Range{}, advice.Shape{Least: 12}, advice.Shape{})
	if told := fmt.Sprint(got.LowerBound.Cpu(), got.Target.Cpu(), got.UpperBound.Cpu(), got.UncappedTarget.Cpu(), len(got.Target)); told != "50m 400m 400m 587m 1" {
		t.Errorf("clamped: got %s", told)
	}
	if got := usual().recommendation(recommending(), "main", 2, tiny, usage.Default); got.Target.Memory().Value() != 125<<20 {
		t.Errorf("one of two containers: got %v", got.Target)
	}
}

func TestRequestsAndLimitsThatAPodIsGiven(t *testing.T) {
	type policies = []vpav1.ContainerResourcePolicy
	capped := policies{{ContainerName: "*", MaxAllowed: cpu("400m")}}
	for name, tc := range map[string]struct {
		policies                     policies
		request, limit, rangeMaximum string
		want                         string
	}{
		"VC6 in proportion":           {nil, "200m", "500m", "", "587m 1467m"},
		"VC6 RequestsOnly":            {policies{{ContainerName: "*", ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)}}, "200m", "500m", "", "500m 500m"},
		"VC6 maxAllowed":              {capped, "200m", "500m", "", "400m 1"},
		"a maximum of 0 is none":      {policies{{ContainerName: "*", MaxAllowed: cpu("0")}}, "200m", "", "", "587m 0"},
		"no limit stays none":         {nil, "200m", "", "", "587m 0"},
		"a limit without a request":   {nil, "", "500m", "", "587m 587m"},
		"a name replaces the star":    {append(policies{{ContainerName: "main"}}, capped...), "200m", "", "", "587m 0"},
		"mode Off":                    {policies{{ContainerName: "main", Mode: new(vpav1.ContainerScalingModeOff)}}, "200m", "500m", "", "200m 500m"},
		"a LimitRange fits the limit": {nil, "200m", "500m", "1", "400m 1"},
		"and the policy beats it":     {policies{{ContainerName: "*", MinAllowed: cpu("500m")}}, "200m", "500m", "1", "500m 1250m"},
	} {
		pod := podWith(tc.request, tc.limit)
		ranges := ranged(corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Max: cpu(tc.rangeMaximum)})
		advice.Follow(pod, advice.For(recommending(tc.policies...), pod, ranges))
		if resources := pod.Spec.Containers[0].Resources; fmt.Sprint(resources.Requests.Cpu(), resources.Limits.Cpu()) != tc.want {
			t.Errorf("%s: got %v, want %s", name, resources, tc.want)
		}
	}
}

// pair is a pod of two containers that are recommended for, and a third that is not.
func pair(request, limit string) (*autoscaler, *corev1.Pod) {
	a, pod := recommending(), podWith(request, limit)
	a.Status.Recommendation.ContainerRecommendations = append(a.Status.Recommendation.ContainerRecommendations,
		vpav1.RecommendedContainerResources{ContainerName: "second", LowerBound: cpu("100m"), Target: cpu("213m")})
	for _, name := range []string{"second", "third"} {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: name, Resources: podWith("100m", "100m").Spec.Containers[0].Resources})
	}
	return a, pod
}

func ranged(item corev1.LimitRangeItem) []*corev1.LimitRange {
	return []*corev1.LimitRange{{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{item}}}}
}

func TestALimitRangeOfTypePodScalesTheContainersAlike(t *testing.T) {
	for name, tc := range map[string]struct{ least, most, want string }{ // the main container's limit is twice its request
		"within it":         {"500m", "2", "[587m/1174m 213m/213m 100m/100m]"},
		"above the maximum": {"", "1", "[380m/760m 138m/138m 100m/100m]"},
		"below the minimum": {"1300m", "", "[881m/1762m 320m/320m 100m/100m]"},
	} {
		a, pod := pair("200m", "400m")
		advice.Follow(pod, advice.For(a, pod, ranged(corev1.LimitRangeItem{Type: corev1.LimitTypePod, Min: cpu(tc.least), Max: cpu(tc.most)})))
		var got []string
		for _, c := range pod.Spec.Containers {
			got = append(got, c.Resources.Requests.Cpu().String()+"/"+c.Resources.Limits.Cpu().String())
		}
		if fmt.Sprint(got) != tc.want {
			t.Errorf("%s: got %v, want %s", name, got, tc.want)
		}
	}
}

func TestAPodThatFitsALimitRangeIsLeftAlone(t *testing.T) {
	for _, kind := range []corev1.LimitType{corev1.LimitTypeContainer, corev1.LimitTypePod} {
		for limit := 100; limit <= 300; limit++ {
			a, pod := pair("100m", fmt.Sprint(limit, "m"))
			ranges := ranged(corev1.LimitRangeItem{Type: kind, Max: cpu("500m")})
			advice.Follow(pod, advice.For(a, pod, ranges))
			limited := pod.Spec.Containers[0].Resources.Limits.Cpu().MilliValue()
			if kind == corev1.LimitTypePod {
				limited += pod.Spec.Containers[1].Resources.Limits.Cpu().MilliValue() + 100
			}
			again := measure(pod, advice.For(a, pod, ranges)).qualifies(vpav1.PodUpdatePolicy{}, *usual(), time.Time{})
			if limited > 500 || limited < 490 || again {
				t.Errorf("%s, from a limit of %dm: the limit is %dm; disrupted again: %v", kind, limit, limited, again)
			}
		}
	}
}

func measured(request string) candidate {
	pod := podWith(request, "")
	return measure(pod, advice.For(recommending(), pod, nil))
}

func TestWhichPodsAreWorthDisrupting(t *testing.T) {
	settings := *usual()
	only := func(change vpav1.EvictionChangeRequirement) vpav1.PodUpdatePolicy {
		return vpav1.PodUpdatePolicy{EvictionRequirements: []*vpav1.EvictionRequirement{{Resources: []corev1.ResourceName{corev1.ResourceCPU}, ChangeRequirement: change}}}
	}
	for name, tc := range map[string]struct {
		request          string
		age, killedAfter time.Duration
		policy           vpav1.PodUpdatePolicy
		want             bool
	}{
		"VC7 below the bounds":       {request: "300m", age: time.Hour, want: true},
		"VC7 within them":            {request: "500m", age: time.Hour},
		"VC7 old and off":            {request: "500m", age: 13 * time.Hour, want: true},
		"VC7 old and near":           {request: "550m", age: 13 * time.Hour},
		"no request":                 {want: true},
		"a quick kill":               {request: "550m", killedAfter: time.Minute, want: true},
		"a slow kill":                {request: "550m", killedAfter: time.Hour},
		"slow, by its own threshold": {request: "550m", killedAfter: time.Minute, policy: vpav1.PodUpdatePolicy{EvictAfterOOMSeconds: new(int32(30))}},
		"a quick kill at the target": {request: "587m", killedAfter: time.Minute},
		"only upwards":               {request: "300m", policy: only(vpav1.TargetHigherThanRequests), want: true},
		"only downwards":             {request: "300m", policy: only(vpav1.TargetLowerThanRequests)},
	} {
		c := measured(tc.request)
		c.pod.Status.StartTime = new(metav1.NewTime(noon.Add(-tc.age)))
		if tc.killedAfter > 0 {
			c.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				Reason: reasonOOM, StartedAt: metav1.NewTime(noon.Add(-tc.killedAfter)), FinishedAt: metav1.NewTime(noon),
			}}}}
		}
		if got := c.qualifies(tc.policy, settings, noon); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
	var order []string
	for _, c := range slices.SortedFunc(slices.Values([]candidate{measured("9"), measured("500m"), measured("100m")}), byUrgency) {
		order = append(order, c.pod.Name)
	}
	if fmt.Sprint(order) != "[100m 500m 9]" {
		t.Errorf("got the order %v", order)
	}
}

func TestDisruptionsInOnePass(t *testing.T) {
	for _, tc := range []struct{ replicas, running, minReplicas, want int }{{1, 1, 2, 0}, {1, 1, 1, 1}, {3, 3, 2, 1}, {5, 5, 2, 2}, {5, 4, 2, 1}} {
		b := budget{configured: tc.replicas, live: tc.replicas, running: tc.running}
		for b.allows(podWith("", ""), tc.minReplicas, 0.5) {
			b.disrupted++
		}
		if b.disrupted != tc.want {
			t.Errorf("VC8 %+v: got %d", tc, b.disrupted)
		}
	}
}

func TestWhenAResizeIsStuck(t *testing.T) {
	for _, tc := range []struct {
		condition corev1.PodConditionType
		reason    string
		age       time.Duration
		stuck     bool
	}{
		{corev1.PodResizePending, "Infeasible", 0, true},
		{corev1.PodResizePending, "Deferred", 5 * time.Minute, false},
		{corev1.PodResizePending, "Deferred", 6 * time.Minute, true},
		{corev1.PodResizeInProgress, "", time.Hour, false},
		{corev1.PodResizeInProgress, "", 61 * time.Minute, true},
		{corev1.PodResizeInProgress, "Error", 0, true},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: tc.condition, Reason: tc.reason, LastTransitionTime: metav1.NewTime(noon.Add(-tc.age))}}}}
		if unfinished, stuck := resizeState(pod, noon); !unfinished || stuck != tc.stuck {
			t.Errorf("%+v: got %t, %t", tc, unfinished, stuck)
		}
	}
}

func TestWebhookRefusesWhatIsNoReview(t *testing.T) {
	for _, body := range []string{"", "{}", `{"request":{"object":7}}`, strings.Repeat(" ", maxReview+1)} {
		reply := httptest.NewRecorder()
		new(webhook).ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		if reply.Code != http.StatusBadRequest {
			t.Errorf("%.30q: got %d", body, reply.Code)
		}
	}
}
