package subresource

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/conversion/queryparams"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
)

// connections reads the options of each kind of connection from its request.
var connections = map[string]func(*rest.Call) (runtime.Object, error){
	"PodExecOptions": func(c *rest.Call) (runtime.Object, error) {
		return &corev1.PodExecOptions{
			Stdin: c.Flag("stdin"), Stdout: c.Flag("stdout"), Stderr: c.Flag("stderr"), TTY: c.Flag("tty"),
			Container: c.Query.Get("container"), Command: c.Query["command"],
		}, nil
	},
	"PodAttachOptions": func(c *rest.Call) (runtime.Object, error) {
		return &corev1.PodAttachOptions{
			Stdin: c.Flag("stdin"), Stdout: c.Flag("stdout"), Stderr: c.Flag("stderr"), TTY: c.Flag("tty"), Container: c.Query.Get("container"),
		}, nil
	},
	"PodPortForwardOptions": portForwardOptions,
	"PodProxyOptions":       func(c *rest.Call) (runtime.Object, error) { return &corev1.PodProxyOptions{Path: proxiedPath(c)}, nil },
	"ServiceProxyOptions": func(c *rest.Call) (runtime.Object, error) {
		return &corev1.ServiceProxyOptions{Path: proxiedPath(c)}, nil
	},
	"NodeProxyOptions": func(c *rest.Call) (runtime.Object, error) { return &corev1.NodeProxyOptions{Path: proxiedPath(c)}, nil },
}

// AdmitConnections has those of the endpoints that open a connection pass admission first, as CONNECT.
func AdmitConnections(r *registry.Registry, catalog *rest.Catalog, endpoints []rest.Endpoint) []rest.Endpoint {
	for i, e := range endpoints {
		if connections[e.Body.Kind] == nil {
			continue
		}
		endpoints[i].Handle = func(c *rest.Call) error {
			if err := admitConnection(r, c, catalog.Resource(e.GVR()), e); err != nil {
				return err
			}
			return e.Handle(c)
		}
	}
	return endpoints
}

// admitConnection also puts what a webhook has made of the options in place of the call's query.
func admitConnection(r *registry.Registry, c *rest.Call, of *resource.Resource, e rest.Endpoint) error {
	options, err := connections[e.Body.Kind](c)
	if err != nil {
		return err
	}
	options.GetObjectKind().SetGroupVersionKind(e.Body)
	op := c.Op(of)
	op.DryRun = false // a connection has none
	admitted, err := r.Connect(c.Context(), op, options)
	if err != nil || resource.SemanticEqual(admitted, options) {
		return err
	}
	var query url.Values
	if query, err = queryparams.Convert(admitted); err == nil {
		c.Query = query
	}
	return err
}

func portForwardOptions(c *rest.Call) (runtime.Object, error) {
	options := &corev1.PodPortForwardOptions{}
	for text := range strings.FieldsFuncSeq(strings.Join(c.Query["ports"], ","), func(r rune) bool { return r == ',' }) {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("cannot convert to []int32: %v", err))
		}
		options.Ports = append(options.Ports, int32(port))
	}
	return options, nil
}

func proxiedPath(c *rest.Call) string {
	path := strings.Join(append([]string{""}, c.Rest...), "/")
	if strings.HasSuffix(c.Path, "/") {
		path += "/"
	}
	return path
}
