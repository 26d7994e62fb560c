package scenario

import (
	"bytes"
	"testing"
)

func FuzzWhatIsAcceptedLiesWithinItsDuration(f *testing.F) {
	const head = "apiVersion: miniplane.dev/v1\nkind: Scenario\nspec: {duration: 1d, "
	for _, rest := range []string{"steps: [{at: 1h, fail: {selector: a=b}}]}", "expect: [{of: cost, atMost: 1Ki, until: 2h}]}\n---\n", "steps: [null], expect: [~]}"} {
		f.Add([]byte(head + rest))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Contains(data, []byte("apply")) || bytes.Contains(data, []byte("history")) || bytes.ContainsAny(data, "\\\x00!") {
			t.Skip("it could name a file that is not the test's")
		}
		all, _ := Parse("s.yaml", data)
		for _, s := range all {
			for _, step := range s.Spec.Steps {
				if step.At.Duration < 0 || step.At.Duration > s.Spec.Duration.Duration {
					t.Errorf("a step is at %s", step.At)
				}
			}
			for _, e := range s.Spec.Expect {
				if e.From.Duration > e.Until.Duration || e.Until.Duration > s.Spec.Duration.Duration {
					t.Errorf("an expectation is from %s until %s", e.From, e.Until)
				}
			}
		}
	})
}
