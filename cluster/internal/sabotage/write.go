// Package sabotage runs an operator, records its writes, and has a fault strike one of them.
package sabotage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/miniplane/miniplane/cluster/internal/outcome"
)

// Write is a request of the operator's that changes an object.
type Write struct {
	Verb, Resource, Subresource string
	// The Name of a new object may be its generateName and a *.
	Namespace, Name string
	// Made says that the apiserver has accepted it.
	Made bool
}

// Point is a write as every run knows it: the Nth attempt at a verb on an object, from 1. Its place among all
// writes would not do, as controllers run side by side.
type Point struct {
	Write
	N int
}

// String is the point's name, which can be that of a subtest.
func (p Point) String() string {
	parts := slices.DeleteFunc([]string{p.Verb, p.Resource, p.Namespace, p.Name, p.Subresource, fmt.Sprint(p.N)}, func(part string) bool { return part == "" })
	return strings.ReplaceAll(strings.Join(parts, "_"), "*", "X") // no object's name has a capital, and -run takes a * for its own
}

// Describe says it in words.
func (p Point) Describe() string {
	object := strings.TrimSuffix(p.Resource+"/"+p.Subresource, "/") + " " + strings.Trim(p.Namespace+"/"+p.Name, "/")
	return fmt.Sprintf("%s of %s, number %d", p.Verb, strings.TrimSpace(object), p.N)
}

// counter turns a run's writes, in order, into points.
type counter struct {
	stable outcome.Stable
	seen   map[Write]int
}

func (c *counter) next(w Write) Point {
	w.Namespace, w.Name, w.Made = c.stable.Label(w.Namespace), c.stable.Label(w.Name), false
	if c.seen == nil {
		c.seen = map[Write]int{}
	}
	c.seen[w]++
	return Point{w, c.seen[w]}
}

// Points returns the writes that were made in undisturbed runs, in order, and the names by which to know them again.
func Points(runs ...[]Write) (points []Point, stable outcome.Stable) {
	names := make([][]string, len(runs))
	for n, writes := range runs {
		for _, w := range writes {
			names[n] = append(names[n], w.Namespace, w.Name)
		}
	}
	stable = outcome.StableOf(names)
	seen := sets.New[Point]()
	for _, writes := range runs {
		c := counter{stable: stable}
		for _, w := range writes {
			if p := c.next(w); w.Made && !seen.Has(p) {
				points = append(points, p)
				seen.Insert(p)
			}
		}
	}
	return points, stable
}

var paths = &request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// isWrite reports whether a request changes what is stored.
func isWrite(r *http.Request, info *request.RequestInfo) bool {
	return info.IsResourceRequest && r.Method != http.MethodGet && r.Method != http.MethodHead && !r.URL.Query().Has("dryRun") &&
		!slices.Contains([]string{"authentication.k8s.io", "authorization.k8s.io"}, info.APIGroup) &&
		!slices.Contains([]string{"token", "exec", "attach", "portforward", "proxy"}, info.Subresource)
}

// isAside reports whether a write is an Event or a Lease. Those go by the wall's time, and are not compared.
func isAside(info *request.RequestInfo) bool {
	return info.Resource == "events" && (info.APIGroup == "" || info.APIGroup == "events.k8s.io") || isLease(info)
}

func isLease(info *request.RequestInfo) bool {
	return info.Resource == "leases" && info.APIGroup == "coordination.k8s.io"
}

// writeOf reads a write. It leaves the request, which must be the caller's own, with its body.
func writeOf(r *http.Request, info *request.RequestInfo) (Write, error) {
	w := Write{Verb: info.Verb, Resource: info.Resource, Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name}
	if info.APIGroup == "" && info.Resource == "namespaces" {
		w.Namespace = ""
	}
	if w.Verb != "create" || w.Name != "" || r.Body == nil {
		return w, nil
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	// A body that can't be read is for the apiserver to refuse, and its write goes without a name.
	var object metav1.PartialObjectMetadata
	if strings.HasPrefix(r.Header.Get("Content-Type"), runtime.ContentTypeProtobuf) {
		var envelope runtime.Unknown
		_, _, _ = protobuf.NewSerializer(nil, nil).Decode(body, nil, &envelope)
		_ = object.Unmarshal(envelope.Raw)
	} else {
		_ = json.Unmarshal(body, &object)
	}
	w.Name = cmp.Or(object.Name, object.GenerateName+"*")
	return w, err
}
