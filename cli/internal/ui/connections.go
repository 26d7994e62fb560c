package ui

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// connections says which pods can connect to one port of a pod or a Service.
type connections struct {
	Port string `json:"port"`
	// Ports are those that it declares.
	Ports []string `json:"ports"`
	// Notes say what the answer leaves out.
	Notes  []string      `json:"notes"`
	Can    list[clients] `json:"can"`
	Partly list[clients] `json:"partly"`
	Cannot list[clients] `json:"cannot"`
}

// clients are the pods of one workload that fare alike.
type clients struct {
	mirror.ID
	Pods int `json:"pods"`
	// Example is one of them.
	Example mirror.ID `json:"example"`
	Reasons []reason  `json:"reasons"`
}

// connections takes port, as NUMBER or NUMBER/PROTOCOL. Without it, it is the first that is declared.
func (s *server) connections(q question) (connections, error) {
	o, err := q.object()
	if err != nil {
		return connections{}, err
	}
	view, d := connections{Ports: declaredPorts(o), Notes: []string{}}, &destination{network: networkOf(q.world)}
	view.Port = cmp.Or(strings.ToUpper(strings.TrimSpace(q.FormValue("port"))), first(view.Ports), "80/TCP")
	port, err := parsePort(view.Port)
	if err != nil {
		return view, err
	}
	view.Port = port.String()
	switch pod, service := mirror.Source[*corev1.Pod](o), mirror.Source[*corev1.Service](o); {
	case !d.judges(o.Namespace) || service != nil && !q.world.Sees(mirror.ID{Kind: mirror.EndpointSlice, Namespace: o.Namespace}):
		return view, refuse("This can't be told without the right to get the namespace %s, and to list its pods, EndpointSlices and NetworkPolicies.", o.Namespace)
	case service != nil && service.Spec.Type == corev1.ServiceTypeExternalName:
		return view, refuse("%s is only another name for %s.", o.ID, service.Spec.ExternalName)
	case service != nil:
		d.toService(service, port)
	case pod != nil && len(netpath.PodAddresses(pod)) > 0:
		address, _ := netip.ParseAddr(pod.Status.PodIP) // the apiserver has checked it
		d.toPod(pod, netip.AddrPortFrom(address, uint16(port.Number)), port.Protocol)
	default:
		return view, refuse("Nothing can connect to %s, as it has no address.", o.ID)
	}
	listening := &listeners{server: s, question: q, known: map[listener]bool{}}
	d.listens = listening.listens
	view.judgeAll(d, q.limit)
	view.note(q, listening.unknown)
	return view, nil
}

func (c *connections) judgeAll(d *destination, limit int) {
	var can, partly, cannot []*clients
	type groupKey struct {
		workload mirror.ID
		into     *[]*clients
		reasons  string
	}
	groups, unknown := map[groupKey]*clients{}, 0
	for o := range d.world.Of(mirror.Pod, "") {
		pod := mirror.Source[*corev1.Pod](o)
		if pod == nil || len(netpath.PodAddresses(pod)) == 0 {
			continue
		}
		if !d.judges(o.Namespace) {
			unknown++
			continue
		}
		v := d.judge(pod)
		into, reasons := &partly, v.stops
		switch {
		case v.passing+v.stopped == 0:
			continue
		case v.stopped == 0:
			into, reasons = &can, v.allowed
		case v.passing == 0:
			into = &cannot
		}
		workload := workloadOf(d.world, o)
		key := groupKey{workload: workload, into: into}
		for _, r := range reasons {
			key.reasons += r.Text
		}
		if groups[key] == nil {
			groups[key] = &clients{ID: workload, Example: o.ID, Reasons: []reason{}}
			*into = append(*into, groups[key])
		}
		groups[key].Pods++
		for _, r := range reasons {
			groups[key].Reasons = with(groups[key].Reasons, r)
		}
	}
	listed := func(all []*clients) list[clients] {
		var values []clients
		for _, group := range all {
			values = append(values, *group)
		}
		return cut(values, limit)
	}
	c.Can, c.Partly, c.Cannot = listed(can), listed(partly), listed(cannot)
	if unknown > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("Left out: %s in namespaces whose NetworkPolicies or labels you may not read.", phrase.Count(unknown, "pod")))
	}
}

func (c *connections) note(q question, unasked int) {
	for _, n := range []struct {
		holds bool
		text  string
	}{
		{len(c.Ports) == 0, "It declares no port."},
		{!q.world.Kinds[mirror.Pod].Everywhere, "Only the pods that you may list are tried."},
		{!q.world.Kinds[mirror.Node].Everywhere, "You may not list nodes, so their faults are not counted."},
		{q.past, "The journal does not hold whether anything listened, so only policies and faults are counted."},
		{unasked > 0 && !q.past, "Not asked, and taken to listen: " + phrase.Count(unasked, "pod") + " behind it."},
	} {
		if n.holds {
			c.Notes = append(c.Notes, n.text)
		}
	}
}

// workloadOf returns the topmost of a pod's owners that the user sees, or the pod.
func workloadOf(world *mirror.World, o *mirror.Object) mirror.ID {
	chain := append([]*mirror.Object{o}, world.Above(o)...)
	return chain[len(chain)-1].ID
}

func declaredPorts(o *mirror.Object) []string {
	ports := []string{}
	if service := mirror.Source[*corev1.Service](o); service != nil {
		for _, port := range service.Spec.Ports {
			ports = append(ports, netpath.Port{Number: port.Port, Protocol: port.Protocol}.String())
		}
	} else if pod := mirror.Source[*corev1.Pod](o); pod != nil {
		for port := range netpath.DeclaredPorts(pod) {
			ports = append(ports, netpath.Port{Number: port.ContainerPort, Protocol: port.Protocol}.String())
		}
	}
	return slices.Compact(ports)
}

func parsePort(text string) (netpath.Port, error) {
	digits, suffix, _ := strings.Cut(text, "/")
	number, err := strconv.ParseUint(digits, 10, 16)
	protocol := cmp.Or(corev1.Protocol(suffix), corev1.ProtocolTCP)
	if err != nil || number == 0 || !slices.Contains([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}, protocol) {
		return netpath.Port{}, refuse("%q is no port: give a number from 1 to 65535, perhaps with /UDP or /SCTP.", text)
	}
	return netpath.Port{Number: int32(number), Protocol: protocol}, nil
}
