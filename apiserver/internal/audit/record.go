package audit

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/felixge/httpsnoop"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/uuid"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	upstream "k8s.io/apiserver/pkg/audit"

	"github.com/miniplane/miniplane/apiserver/internal/access/auth"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
)

// Record follows one request. A nil one records nothing.
type Record struct {
	log      *Log
	call     *rest.Call
	settings upstream.RequestAuditConfig
	sender   *request.User
	stream   bool

	mu    sync.Mutex
	event auditapi.Event
	// patch is the body of a PATCH, and reply that of the answer if it is needed.
	patch, reply bytes.Buffer
}

// Begin starts to follow a call, unless the policy leaves it out. sender is nil if nobody could be
// authenticated. A stream is recorded once more as its answer begins.
func (l *Log) Begin(c *rest.Call, sender *request.User, stream bool) *Record {
	if l == nil {
		return nil
	}
	id := cmp.Or(c.R.Header.Get(auditapi.HeaderAuditID), string(uuid.NewUUID()))
	c.W.Header().Set(auditapi.HeaderAuditID, id)
	settings, wanted := l.settingsFor(c.Info, sender)
	if !wanted {
		return nil
	}
	r := &Record{log: l, call: c, settings: settings, sender: sender, stream: stream, event: auditapi.Event{
		Level: settings.Level, AuditID: types.UID(id), RequestURI: c.R.URL.RequestURI(), Verb: c.Verb, UserAgent: c.R.UserAgent(),
		RequestReceivedTimestamp: metav1.NewMicroTime(time.Now()),
	}}
	for _, address := range utilnet.SourceIPs(c.R) {
		r.event.SourceIPs = append(r.event.SourceIPs, address.String())
	}
	if c.Resource != "" {
		r.event.ObjectRef = &auditapi.ObjectReference{
			APIGroup: c.Group, APIVersion: c.Version, Resource: c.Resource, Subresource: c.Subresource, Namespace: c.Namespace, Name: c.Name,
		}
	}
	if sender != nil {
		r.event.User = auth.UserInfo(sender)
		r.write(auditapi.StageRequestReceived)
	}
	c.Witness = r
	r.listen()
	return r
}

// listen stands between the call and its client.
func (r *Record) listen() {
	c := r.call
	if c.Verb == "patch" && r.event.Level.GreaterOrEqual(auditapi.LevelRequest) && c.R.Body != nil {
		c.R.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(c.R.Body, &r.patch), c.R.Body}
	}
	c.W = httpsnoop.Wrap(c.W, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(code int) {
				r.answered(code)
				next(code)
			}
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(data []byte) (int, error) {
				if r.answered(http.StatusOK) {
					r.reply.Write(data)
				}
				return next(data)
			}
		},
	})
}

// answered notes the code of the answer, if it is the first. It reports whether the body is needed.
func (r *Record) answered(code int) (keep bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.event.ResponseStatus == nil {
		r.event.ResponseStatus = &metav1.Status{Code: int32(code)}
		if r.stream && r.sender != nil {
			r.write(auditapi.StageResponseStarted)
		}
	}
	// Any failure, and the end of a delete, may be a Status.
	return r.event.ResponseStatus.Code >= http.StatusBadRequest ||
		!r.stream && r.call.Resource != "" && (r.call.Verb == "delete" || r.event.Level == auditapi.LevelRequestResponse)
}

// Annotate implements request.Witness.
func (r *Record) Annotate(key, value string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.event.Annotations == nil {
		r.event.Annotations = map[string]string{}
	}
	if _, set := r.event.Annotations[key]; !set {
		r.event.Annotations[key] = value
	}
}

// Decoded implements request.Witness.
func (r *Record) Decoded(body runtime.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o, err := meta.Accessor(body); err == nil && r.event.ObjectRef != nil {
		ref := r.event.ObjectRef
		ref.Name, ref.UID, ref.ResourceVersion = cmp.Or(ref.Name, o.GetName()), o.GetUID(), o.GetResourceVersion()
	}
	if r.event.RequestObject == nil && r.event.Level.GreaterOrEqual(auditapi.LevelRequest) {
		r.event.RequestObject = r.show(encode(body))
	}
}

// End records the outcome.
func (r *Record) End() {
	if r == nil {
		return
	}
	code := http.StatusOK
	if r.call.R.Header.Get("Upgrade") != "" {
		code = http.StatusSwitchingProtocols // the connection was taken over before anything was written
	}
	r.answered(code)
	r.mu.Lock()
	defer r.mu.Unlock()
	if user := r.call.User; user != nil && user != r.sender {
		r.event.ImpersonatedUser = new(auth.UserInfo(user))
	}
	if r.patch.Len() > 0 {
		r.event.RequestObject = asObject(toJSON(r.patch.Bytes()))
	}
	reply := toJSON(r.reply.Bytes())
	if status, ok := statusIn(reply); ok {
		status.Code = r.event.ResponseStatus.Code
		r.event.ResponseStatus = status
	}
	if r.sender == nil {
		r.write(auditapi.StageResponseStarted) // upstream's only word on a request that nobody made
		return
	}
	if r.event.Level == auditapi.LevelRequestResponse {
		r.event.ResponseObject = r.show(reply)
	}
	r.write(auditapi.StageResponseComplete)
}

func (r *Record) show(object []byte) *runtime.Unknown {
	if r.settings.OmitManagedFields {
		object = withoutManagedFields(object)
	}
	return asObject(object)
}

func (r *Record) write(stage auditapi.Stage) {
	if slices.Contains(r.settings.OmitStages, stage) {
		return
	}
	r.event.Stage, r.event.StageTimestamp = stage, metav1.NewMicroTime(time.Now())
	if stage == auditapi.StageRequestReceived {
		r.event.StageTimestamp = r.event.RequestReceivedTimestamp
	}
	r.log.sink.ProcessEvents(&r.event) // it logs its own failures
}
