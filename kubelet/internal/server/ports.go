package server

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/network"
)

// ports serves the routes that lead to a pod's ports.
type ports struct{ network *network.Network }

func (p ports) register(routes *http.ServeMux) {
	const pod = "{namespace}/{pod}"
	routes.Handle(kubeletapi.PathPortForward+pod, handler(p.forward))
	routes.Handle(kubeletapi.PathProxy+pod, handler(p.proxy))
	routes.Handle("POST "+kubeletapi.PathCall+pod, handler(p.call))
}

func (p ports) call(w http.ResponseWriter, r *http.Request) error {
	var call kubeletapi.Call
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	writeJSON(w, http.StatusOK, p.network.Call(podOf(r), call))
	return nil
}

// maxProxiedBody bounds a request's body, which is read whole so that the server may answer before it reads.
const maxProxiedBody = 3 << 20

func (p ports) proxy(w http.ResponseWriter, r *http.Request) error {
	port, err := parsePort(r.URL.Query().Get("port"))
	if err != nil {
		return err
	}
	request := r.Clone(r.Context())
	request.Close = true
	if request.URL, err = url.ParseRequestURI(r.URL.Query().Get("uri")); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxProxiedBody))
	if err != nil {
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	}
	request.Body, request.ContentLength, request.TransferEncoding = nil, int64(len(body)), nil
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	response, hangUp, err := p.roundTrip(podOf(r), port, request)
	defer hangUp()
	if err != nil {
		return apierrors.NewServiceUnavailable(fmt.Sprintf("error trying to reach service: port %d of pod %s: %v", port, podOf(r).Name, err))
	}
	maps.Copy(w.Header(), response.Header)
	w.Header().Del("Connection")
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body) // either end may have gone
	return nil
}

func (p ports) roundTrip(pod kube.Key, port int32, request *http.Request) (_ *http.Response, hangUp func(), _ error) {
	ctx, cancel := context.WithCancel(request.Context())
	answer, answering := io.Pipe()
	context.AfterFunc(ctx, func() { answer.Close() })
	far := &oneRequest{PipeWriter: answering, hungUp: ctx.Done()}
	if err := request.Write(&far.unread); err != nil {
		return nil, cancel, err
	}
	var failure error
	var serving sync.WaitGroup
	serving.Go(func() {
		failure = p.network.Serve(ctx, pod, port, netpath.APIServer.Addr(), far)
		far.Close()
	})
	// A script may answer before it has read the request, and must still get that.
	hangUp = func() {
		cancel()
		serving.Wait()
	}
	response, err := http.ReadResponse(bufio.NewReader(answer), request)
	if err != nil {
		hangUp()
		return nil, hangUp, cmp.Or(failure, err)
	}
	if response.StatusCode < http.StatusOK {
		return nil, hangUp, fmt.Errorf("it answers %s", response.Status)
	}
	return response, hangUp, nil
}

// oneRequest is the pod's end of a connection whose client sends a request, and then waits.
type oneRequest struct {
	*io.PipeWriter
	unread bytes.Buffer
	hungUp <-chan struct{}
}

func (c *oneRequest) Read(into []byte) (int, error) {
	if c.unread.Len() == 0 {
		<-c.hungUp
	}
	return c.unread.Read(into)
}

func (c *oneRequest) CloseWrite() error { return c.Close() }

func parsePort(text string) (int32, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("%q is not a port", text))
	}
	return int32(port), nil
}
