package behaviour

import (
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

func podWith(annotations map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: annotations},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}, {Name: "side"}}},
	}
}

func TestAPlainKeyAimsAtTheFirstContainerAndANamedOneWins(t *testing.T) {
	pod := podWith(map[string]string{
		"miniplane.dev/start-after": "1s", "miniplane.dev/stop-after": "2s",
		"app.miniplane.dev/stop-after": "3s", "side.miniplane.dev/ready": "false",
	})
	for i, want := range []Container{{StartAfter: time.Second, StopAfter: new(3 * time.Second)}, {Unready: true, ReadinessSet: true}} {
		if got := Resolve(nil, pod, &pod.Spec.Containers[i]); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", pod.Spec.Containers[i].Name, got, want)
		}
	}
}

func FuzzValueIsRefusedOrWithinBounds(f *testing.F) {
	for i := range settings {
		for _, value := range []string{"", "false", "fail", "255", "-1s", "1e999999999", "1e-999999999", "8Ei", "2562047h", "0.1m"} {
			f.Add(uint8(i), value)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		pod := podWith(map[string]string{settings[int(which)%len(settings)].key: value})
		c, refused := Resolve(nil, pod, &pod.Spec.Containers[0]), len(ValidatePod(pod.Annotations, &pod.Spec, field.NewPath("annotations"))) > 0
		if refused && !reflect.DeepEqual(c, Container{}) {
			t.Errorf("%v is refused, and yet gives %+v", pod.Annotations, c)
		}
		for _, amount := range []*int64{c.MilliCPU, c.Memory, (*int64)(c.RunFor), (*int64)(c.StopAfter), new(int64(c.StartAfter + c.ReadyAfter))} {
			if amount != nil && (*amount < 0 || *amount > 1000*maxAmount) {
				t.Errorf("%v gives %d", pod.Annotations, *amount)
			}
		}
	})
}

func TestEachAmountFollowsThePointsThatStateIt(t *testing.T) {
	point := func(at time.Duration, cpu string) miniplanev1.LoadPoint {
		p := miniplanev1.LoadPoint{At: metav1.Duration{Duration: at}}
		if cpu != "" {
			p.CPU = new(resource.MustParse(cpu))
		}
		return p
	}
	load := &miniplanev1.Load{Spec: miniplanev1.LoadSpec{Points: []miniplanev1.LoadPoint{point(0, ""), point(10, "1"), point(20, ""), point(30, "5"), point(40, "")}}}
	for at, want := range map[time.Duration]float64{0: 1, 10: 1, 15: 2, 20: 3, 30: 5, 99: 5} {
		if got := DemandOf(load, time.Time{}.Add(at)); got.CPU != want || got.Memory != 0 {
			t.Errorf("at %d: got %+v, want %v cores", at, got, want)
		}
	}
}
