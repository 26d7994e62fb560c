package lifecycle_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

// TestScenarios runs the files in testdata. After a change in behaviour, refresh them and read the diff:
//
//	go test ./kubelet/internal/lifecycle -rewrite
//
// A command is followed by its input, "----" and what comes of it. These end with a sync:
//
//	create [scripted]          a new pod at 0s, from the YAML of its metadata and spec
//	patch                      a strategic merge patch, as YAML
//	annotate KEY=VALUE KEY-    sets or removes annotations
//	delete [grace=SECONDS]     marks the pod as deleted
//	wait DURATION [late]       syncs at each time asked for or, if late, only at the end
//	sync                       a sync that nothing has asked for
//	load CONTAINER MEMORY      the memory that Loads add
//	restart-kubelet            forgets all but the pod
//	process CONTAINER ...      see scriptedRuntime.direct
//
// These do not:
//
//	node [ready=BOOL] [sandbox=BOOL] [missing=SECRET] [resize=REASON] [reject=REASON]
//	                           how the node answers from now on; an empty value ends a refusal
//	power-off                  the machine goes down
//	logs CONTAINER [previous], usage CONTAINER
//	verbose                    shows requests, routine Events and all conditions from now on
//
// Of a status, only the lines that have changed are shown.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &scenario{node: node{ready: true, sandbox: true}}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.t = t
			s.out.Reset()
			s.run(d)
			for _, given := range s.given {
				if !reflect.DeepEqual(given.pod, given.copy) {
					d.Fatalf(t, "a pod that went in has been changed")
				}
			}
			return cmp.Or(s.out.String(), "ok")
		})
	})
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A scenario stands in for package pods and the API, for one pod at a time.
type scenario struct {
	t       *testing.T
	out     strings.Builder
	verbose bool
	node    node

	runtime       lifecycle.Runtime
	state         *lifecycle.Pod
	pod           *corev1.Pod
	now, nextSync time.Time
	given         []givenPod
}

type givenPod struct{ pod, copy *corev1.Pod }

// node holds the answers to requests.
type node struct {
	ready, sandbox                bool
	missingSecret, resize, reject string
	images                        map[string]bool
}

func (s *scenario) run(d *datadriven.TestData) {
	switch d.Cmd {
	case "create":
		s.create(d)
	case "patch":
		s.patch(d.Input)
	case "annotate":
		s.annotate(d.CmdArgs)
	case "delete":
		s.delete(d)
	case "wait":
		s.wait(must(time.ParseDuration(d.CmdArgs[0].Key)), d.HasArg("late"))
	case "sync":
		s.sync()
	case "load":
		memory := resource.MustParse(d.CmdArgs[1].Key)
		s.state.Container(d.CmdArgs[0].Key).SetLoadMemory(memory.Value())
		s.sync()
	case "restart-kubelet":
		s.state = lifecycle.New(s.pod, s.runtime, s.now)
		s.sync()
	case "process":
		s.runtime.(*scriptedRuntime).direct(d)
		s.sync()
	default:
		s.runWithoutSync(d)
		return
	}
	switch {
	case podstate.Terminal(s.pod):
	case s.nextSync.IsZero():
		s.printf("no timer")
	default:
		s.printf("next sync at %s", since(s.nextSync))
	}
}

func (s *scenario) runWithoutSync(d *datadriven.TestData) {
	switch d.Cmd {
	case "node":
		s.configureNode(d)
	case "power-off":
		s.state.PowerOff(s.now)
	case "logs":
		c := s.state.Container(d.CmdArgs[0].Key)
		run := c.Current
		if d.HasArg("previous") {
			run = c.Previous
		}
		lines, _, _ := run.Log.Read(0)
		for _, line := range lines {
			s.printf("%s %s", since(line.At), strings.TrimSuffix(line.Text, "\n"))
		}
	case "usage":
		usage := s.state.Container(d.CmdArgs[0].Key).Usage()
		milliCPU, memory := usage.MilliCPU, usage.Memory
		s.printf("cpu %dm, memory %dMi", milliCPU, memory>>20)
	case "verbose":
		s.verbose = true
	default:
		d.Fatalf(s.t, "unknown command %q", d.Cmd)
	}
}

func (s *scenario) configureNode(d *datadriven.TestData) {
	for _, arg := range d.CmdArgs {
		switch value := arg.Vals[0]; arg.Key {
		case "ready":
			s.node.ready = must(strconv.ParseBool(value))
		case "sandbox":
			s.node.sandbox = must(strconv.ParseBool(value))
		case "missing":
			s.node.missingSecret = value
		case "resize":
			s.node.resize = value
		case "reject":
			s.node.reject = value
		default:
			d.Fatalf(s.t, "unknown argument %q", arg.Key)
		}
	}
}

func (s *scenario) create(d *datadriven.TestData) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "uid"},
		Spec:       corev1.PodSpec{NodeName: "n1", RestartPolicy: corev1.RestartPolicyAlways, TerminationGracePeriodSeconds: new(int64(30))},
	}
	if err := yaml.UnmarshalStrict([]byte(d.Input), pod); err != nil {
		d.Fatalf(s.t, "%v", err)
	}
	setDefaults(pod.Spec.InitContainers)
	setDefaults(pod.Spec.Containers)
	s.runtime = annotatedRuntime{}
	if d.HasArg("scripted") {
		s.runtime = &scriptedRuntime{scenario: s, processes: map[string]*scriptedProcess{}}
	}
	s.now = epoch
	s.node.images = map[string]bool{}
	s.setPod(pod)
	s.state = lifecycle.New(pod, s.runtime, s.now)
	if s.node.reject != "" {
		s.state.Reject(s.node.reject, "the node has no room")
	}
	s.sync()
}

// setDefaults does the apiserver's part, and names a container's image after it.
func setDefaults(containers []corev1.Container) {
	for i := range containers {
		c := &containers[i]
		c.Image = cmp.Or(c.Image, c.Name+":1")
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
			if probe != nil {
				probe.PeriodSeconds = cmp.Or(probe.PeriodSeconds, 10)
				probe.SuccessThreshold = cmp.Or(probe.SuccessThreshold, 1)
				probe.FailureThreshold = cmp.Or(probe.FailureThreshold, 3)
			}
		}
	}
}

func (s *scenario) setPod(pod *corev1.Pod) {
	s.pod = pod
	s.given = append(s.given, givenPod{pod, pod.DeepCopy()})
}

func (s *scenario) patch(text string) {
	patched := must(strategicpatch.StrategicMergePatch(must(json.Marshal(s.pod)), must(yaml.YAMLToJSON([]byte(text))), corev1.Pod{}))
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict(patched, pod); err != nil {
		s.t.Fatal(err)
	}
	s.setPod(pod)
	s.sync()
}

func (s *scenario) annotate(args []datadriven.CmdArg) {
	pod := s.pod.DeepCopy()
	for _, arg := range args {
		if key, remove := strings.CutSuffix(arg.Key, "-"); remove {
			delete(pod.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, arg.Vals[0])
		}
	}
	s.setPod(pod)
	s.sync()
}

func (s *scenario) delete(d *datadriven.TestData) {
	pod := s.pod.DeepCopy()
	grace := *pod.Spec.TerminationGracePeriodSeconds
	if d.HasArg("grace") {
		d.ScanArgs(s.t, "grace", &grace)
	}
	pod.DeletionGracePeriodSeconds = &grace
	pod.DeletionTimestamp = new(metav1.NewTime(s.now.Add(time.Duration(grace) * time.Second)))
	s.setPod(pod)
	s.sync()
}

func (s *scenario) wait(d time.Duration, late bool) {
	end := s.now.Add(d)
	for !late && !s.nextSync.IsZero() && !s.nextSync.After(end) {
		s.now = s.nextSync
		s.sync()
	}
	s.now = end
	if late {
		s.sync()
	}
}

// sync prints what a sync returns, and writes the status.
func (s *scenario) sync() {
	s.nextSync = time.Time{}
	if podstate.Terminal(s.pod) {
		return
	}
	s.printf("at %s:", since(s.now))
	result, requests := s.serve()
	if s.verbose {
		s.printIndented(requests)
	}
	s.printIndented(s.describeEvents(result.Events))
	s.printIndented(changedLines(s.describeStatus(&s.pod.Status), s.describeStatus(&result.Status)))
	s.nextSync = result.NextSync

	written := *s.pod
	written.Status = result.Status
	s.setPod(&written)
	if podstate.Terminal(s.pod) {
		return
	}
	// The write comes back as a change. If that led to another write, a paused cluster would never rest.
	again, _ := s.serve()
	if len(again.Events) > 0 || !again.NextSync.Equal(result.NextSync) || !reflect.DeepEqual(again.Status, result.Status) {
		s.t.Fatalf("a second sync at %s has another result:\n%+v\n%+v", since(s.now), result, again)
	}
}

// serve runs one sync. It returns each request with its answer.
func (s *scenario) serve() (_ lifecycle.Result, requests []string) {
	sync := s.state.Sync(lifecycle.Input{Pod: s.pod, Now: s.now, HostIP: "10.0.0.1", NodeReady: s.node.ready})
	for {
		request := sync.Next()
		if request.Kind == lifecycle.NoRequest {
			return sync.Result(), requests
		}
		requests = append(requests, "request "+s.node.answer(&sync, request))
	}
}

func (n *node) answer(sync *lifecycle.Sync, request lifecycle.Request) string {
	switch request.Kind {
	case lifecycle.AllocateResize:
		sync.ResizeAllocated(n.resize, "the node has no room")
		return "AllocateResize: " + cmp.Or(n.resize, "allocated")
	case lifecycle.CreateSandbox:
		if !n.sandbox {
			sync.SandboxCreated("")
			return "CreateSandbox: not yet"
		}
		sync.SandboxCreated("10.128.1.2")
		return "CreateSandbox: 10.128.1.2"
	case lifecycle.PullImage:
		image := request.Container.Image
		present := n.images[image]
		n.images[image] = true
		sync.ImagePulled(present)
		return fmt.Sprintf("PullImage %s: present=%t", image, present)
	case lifecycle.ReadEnvironment:
		for _, from := range request.Container.EnvFrom {
			if from.SecretRef.Name == n.missingSecret {
				sync.EnvironmentRead(nil, errors.New(`secret "`+n.missingSecret+`" not found`))
				return "ReadEnvironment " + request.Container.Name + ": error"
			}
		}
		sync.EnvironmentRead([]string{"MODE=test"}, nil)
		return "ReadEnvironment " + request.Container.Name + ": MODE=test"
	}
	panic(fmt.Sprint("unknown request ", request.Kind))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
