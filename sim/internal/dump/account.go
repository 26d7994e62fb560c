package dump

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/dumpfile"
)

// The headings of an account, in order.
const (
	madeUp = iota
	changed
	passedOver
	atStart
)

var headings = [...]string{"Made up:", "Changed:", "Passed over:", "The dump caught a change under way, or lacks some pods. At the start:"}

// An account has the names of all that something was done to.
type account struct {
	mu    sync.Mutex
	names map[entry][]string
}

// An entry is read as "3 NOUNs TEXT".
type entry struct {
	heading    int
	text, noun string
}

func (a *account) note(heading int, text, noun string, names ...string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.names == nil {
		a.names = map[entry][]string{}
	}
	if e := (entry{heading, text, noun}); len(names) > 0 {
		a.names[e] = append(a.names[e], names...)
	}
}

func (a *account) passOver(why, noun string, names ...string) {
	a.note(passedOver, why, noun, names...)
}

func (a *account) change(how string, o kube.Object) { a.note(changed, how, kindOf(o).Kind, nameOf(o)) }

func (a *account) lines() (lines []string) {
	entries := slices.SortedFunc(maps.Keys(a.names), func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.heading, b.heading), cmp.Compare(a.noun, b.noun), cmp.Compare(a.text, b.text))
	})
	for i, e := range entries {
		if i == 0 || entries[i-1].heading != e.heading {
			lines = append(lines, headings[e.heading])
		}
		names := slices.Compact(slices.Sorted(slices.Values(a.names[e])))
		lines = append(lines, phrase.Printable(fmt.Sprintf("  %s %s: %s", phrase.Count(len(names), e.noun), e.text, phrase.Some(names))))
	}
	return lines
}

// census says what has been read.
func (c *cluster) census(files int) string {
	var counts []string
	custom := 0
	for _, kind := range c.sortedKinds() {
		if _, builtIn := c.kinds.stored[kind]; builtIn {
			counts = append(counts, phrase.Count(len(c.objects[kind]), kind.Kind))
		} else {
			custom += len(c.objects[kind])
		}
	}
	if custom > 0 {
		counts = append(counts, phrase.Count(custom, "custom resource"))
	}
	if len(c.usage) > 0 {
		counts = append(counts, "the usage of "+phrase.Count(len(c.usage), "pod"))
	}
	return fmt.Sprintf("Read from %s: %s.", phrase.Count(files, "file"), strings.Join(counts, ", "))
}

// lacks names the kinds that bear on an answer, and that the dump may not have asked for.
func (c *cluster) lacks(files *dumpfile.Reader) (doubts []string) {
	if len(files.Gaps) > 0 {
		doubts = append(doubts, phrase.Printable("The dump is incomplete, so workloads and rules may be missing. It has an error, nothing or only a part in: "+phrase.Some(slices.Sorted(slices.Values(files.Gaps)))))
	}
	if budgets := kube.PodDisruptionBudgets; !files.Listed.Has(budgets.Name) && len(all(c, budgets)) == 0 {
		doubts = append(doubts, "The dump has no PodDisruptionBudgets. If the cluster has some, they may block a drain.")
	}
	if slices.ContainsFunc(c.pods, func(pod *corev1.Pod) bool {
		return strings.Contains(pod.Name, "cluster-autoscaler") || strings.HasPrefix(pod.Name, "karpenter")
	}) {
		doubts = append(doubts, "The cluster has an autoscaler, whose limits no dump tells. Here a group grows only once it is given spec.autoscaling.")
	}
	if len(c.account.names[entry{passedOver, kindless, "object"}]) > 0 {
		doubts = append(doubts, "Some objects name no kind, and are left out. Put them in a file that is named after it, such as deployments.json.")
	}
	inhabited := sets.New[string]()
	for _, pod := range c.pods {
		inhabited.Insert(pod.Namespace)
	}
	// That is what kubectl gives without --all-namespaces.
	if len(all(c, kube.Namespaces)) == 0 && len(inhabited) > 0 && len(inhabited.Clone().Delete(metav1.NamespaceSystem)) <= 1 {
		doubts = append(doubts, fmt.Sprintf("The dump has the pods of %s alone. If the cluster has others, its nodes have less room than here.", phrase.Some(sets.List(inhabited))))
	}
	return doubts
}

// doubt notes, once, why an answer may not hold for the real cluster.
func (c *cluster) doubt(format string, args ...any) {
	text := phrase.Printable(fmt.Sprintf(format, args...))
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.doubts, text) {
		c.doubts = append(c.doubts, text)
	}
}

// doubtWebhooks tells of those in a configuration that would keep a lost pod from being replaced while their own are down.
func (c *cluster) doubtWebhooks(data []byte) {
	var configuration admissionregistrationv1.ValidatingWebhookConfiguration
	_ = json.Unmarshal(data, &configuration) // it is passed over in any case, and a mutating one has the same fields
	for _, hook := range configuration.Webhooks {
		onPods := slices.ContainsFunc(hook.Rules, func(rule admissionregistrationv1.RuleWithOperations) bool {
			return sets.New(rule.Resources...).HasAny("pods", "*", "*/*") && sets.New(rule.Operations...).HasAny(admissionregistrationv1.Create, admissionregistrationv1.OperationAll)
		})
		if service := hook.ClientConfig.Service; onPods && service != nil && ptr.Deref(hook.FailurePolicy, "") != admissionregistrationv1.Ignore {
			c.doubt("While the Service %s/%s is down, its webhook refuses new pods in the real cluster. Here it is never asked.", service.Namespace, service.Name)
		}
	}
}
