package differential

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func encode(value any) string {
	data, _ := json.Marshal(value) // it is all JSON's own types
	return string(data)
}

// verdict is what a server made of one write.
type verdict struct {
	Code                     int
	Paths, Wording, Warnings []string
	// Object is the answer to a write that was accepted.
	Object string
}

func (v verdict) accepted() bool { return v.Code < 300 }

// drawn is what the two servers can't have in common: what they draw, or read from a clock.
var drawn = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|20(2[6-9]|3\d)-\d\d-\d\dT[\d:.]+Z|10\.96\.\d+\.\d+|kube-api-access-\w{5}`)

var nodePorts = regexp.MustCompile(`([nN]odePort":)\d+`)

func (s server) judge(ctx context.Context, c trial, side int) (v verdict, err error) {
	response, err := s.open(ctx, c.request(side))
	if err != nil {
		return v, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return v, err
	}
	data = drawn.ReplaceAllFunc(data, func(found []byte) []byte {
		if strings.Contains(encode(c.said()), string(found)) {
			return found
		}
		return []byte("1")
	})
	v = verdict{Code: response.StatusCode, Warnings: slices.Sorted(slices.Values(response.Header.Values("Warning")))}
	if v.accepted() {
		var object document
		err = json.Unmarshal(data, &object)
		metadata, _ := object["metadata"].(document)
		delete(metadata, "managedFields")
		delete(metadata, "resourceVersion")
		if spec, _ := object["spec"].(document); object["kind"] == "CertificateSigningRequest" {
			for _, name := range []string{"username", "uid", "groups", "extra"} {
				delete(spec, name)
			}
		}
		if c.question { // of which only the answer counts, without the name of the binding that gave it
			status, _ := object["status"].(document)
			object = document{"allowed": status["allowed"], "authenticated": status["authenticated"]}
		}
		v.Object = nodePorts.ReplaceAllString(encode(object), "${1}1")
		return v, err
	}
	var status metav1.Status
	err = json.Unmarshal(data, &status)
	if status.Details == nil || len(status.Details.Causes) == 0 {
		v.Wording = []string{status.Message}
		return v, err
	}
	for _, cause := range status.Details.Causes {
		v.Paths, v.Wording = append(v.Paths, cause.Field), append(v.Wording, cause.Field+": "+cause.Message)
	}
	slices.Sort(v.Paths)
	slices.Sort(v.Wording)
	v.Paths, v.Wording = slices.Compact(v.Paths), slices.Compact(v.Wording)
	return v, err
}

// measure is one row of the figures in docs/compatibility.md.
type measure struct {
	name  string
	floor float64
	// concerns says whether a case counts, and differ what is wrong with it.
	concerns func(theirs, ours verdict) bool
	differ   func(theirs, ours verdict) []string
}

// hungUp stands for the code of a request that got no answer. That is a refusal, with nothing to compare.
const hungUp = 599

func bothRefuse(theirs, ours verdict) bool {
	return !theirs.accepted() && !ours.accepted() && theirs.Code != hungUp
}

func otherVerdict(theirs, ours verdict) []string {
	if theirs.accepted() == ours.accepted() {
		return nil
	}
	return append([]string{fmt.Sprintf("upstream %d, ours %d", theirs.Code, ours.Code)}, otherLines(theirs.Wording, ours.Wording)...)
}

func otherLines(theirs, ours []string) (found []string) {
	for _, line := range theirs {
		if !slices.Contains(ours, line) {
			found = append(found, "only upstream: "+line)
		}
	}
	for _, line := range ours {
		if !slices.Contains(theirs, line) {
			found = append(found, "only ours:     "+line)
		}
	}
	return found
}

var measures = []measure{
	{"same verdict", 99.5, func(_, _ verdict) bool { return true }, otherVerdict},
	{"refused by upstream, and by us", 99, func(theirs, _ verdict) bool { return !theirs.accepted() }, otherVerdict},
	{"same status code and field paths", 98, bothRefuse, func(theirs, ours verdict) []string {
		if theirs.Code == ours.Code && slices.Equal(theirs.Paths, ours.Paths) {
			return nil
		}
		return append([]string{fmt.Sprintf("upstream %d, ours %d", theirs.Code, ours.Code)}, otherLines(theirs.Wording, ours.Wording)...)
	}},
	{"same defaulted object", 99, func(theirs, ours verdict) bool { return theirs.accepted() && ours.accepted() }, func(theirs, ours verdict) []string {
		if theirs.Object == ours.Object {
			return nil
		}
		var first, second any
		_, _ = json.Unmarshal([]byte(theirs.Object), &first), json.Unmarshal([]byte(ours.Object), &second) // judge encoded them
		return differences("", first, second)
	}},
	{"same wording", 92, bothRefuse, func(theirs, ours verdict) []string { return otherLines(theirs.Wording, ours.Wording) }},
	{"same warnings", 90, func(theirs, ours verdict) bool { return len(theirs.Warnings)+len(ours.Warnings) > 0 }, func(theirs, ours verdict) []string {
		return otherLines(theirs.Warnings, ours.Warnings)
	}},
}
