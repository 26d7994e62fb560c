package rest

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	listvalidation "k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/store"
)

func (a *API) get(c *Call, res *resource.Resource) error {
	if _, err := a.awaitVersion(c.Context(), c.Query.Get("resourceVersion")); err != nil {
		return err
	}
	a.letGo(c, res)
	record := a.Registry.Table(res).Get(store.Name(c.Key()))
	if record == nil {
		return apierrors.NewNotFound(res.GroupResource(), c.Name)
	}
	if err := registry.Verify(res, record); err != nil {
		return registry.StoreError(err)
	}
	if c.Subresource == "scale" {
		o, err := registry.Decode(c.Context(), res, record)
		if err != nil {
			return err
		}
		scale, err := registry.ScaleOf(res, o)
		if errors.Is(err, resource.ErrNoReplicas) {
			return apierrors.NewInternalError(err)
		}
		if err != nil {
			return err
		}
		return c.Reply(http.StatusOK, scale)
	}
	p, err := a.present(c, res, offer{metadata: asMetadata})
	if err != nil {
		return err
	}
	return p.reply(http.StatusOK, item{record: record})
}

// awaitVersion waits until the cache is as new as a resourceVersion asks: current for none.
func (a *API) awaitVersion(ctx context.Context, resourceVersion string) (int64, error) {
	if resourceVersion == "" {
		return 0, a.Registry.Sync(ctx)
	}
	revision, err := parseVersion(resourceVersion)
	if err != nil || revision <= a.Registry.Store.Revision() {
		return revision, err
	}
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if a.Registry.Store.Reach(ctx, revision) == nil {
		return revision, nil
	}
	tooLarge := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", revision, a.Registry.Store.Revision()), 1)
	tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}
	return 0, tooLarge
}

func parseVersion(resourceVersion string) (int64, error) {
	revision, err := strconv.ParseUint(resourceVersion, 10, 63)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version: %v", err))
	}
	return int64(revision), nil
}

// listOptions reads the parameters of a list, a watch or the deletion of a collection.
func listOptions(c *Call, res *resource.Resource) (*metav1.ListOptions, *registry.Filter, error) {
	options := &metav1.ListOptions{}
	if err := metav1.Convert_url_Values_To_v1_ListOptions(&c.Query, options, nil); err != nil {
		return nil, nil, apierrors.NewBadRequest(err.Error())
	}
	filter, err := registry.NewFilter(res, c.Key(), options.LabelSelector, options.FieldSelector)
	if err != nil {
		return nil, nil, err
	}
	filter.Visible = c.Visible
	return options, filter, invalidOptions("ListOptions", listvalidation.ValidateListOptions(&internalversion.ListOptions{
		Watch: c.Verb == "watch", AllowWatchBookmarks: options.AllowWatchBookmarks, SendInitialEvents: options.SendInitialEvents,
		ResourceVersion: options.ResourceVersion, ResourceVersionMatch: options.ResourceVersionMatch, Continue: options.Continue,
	}, true))
}

func invalidOptions(kind string, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", errs)
}

// continuation is where the next page of a list starts.
type continuation struct {
	Revision int64  `json:"rv"`
	From     string `json:"start"`
}

func (c continuation) String() string {
	data, _ := json.Marshal(c) // it has no field that can fail
	return base64.RawURLEncoding.EncodeToString(data)
}

func parseContinuation(token string) (c continuation, err error) {
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil || c.From == "" {
		return c, apierrors.NewBadRequest("invalid continue token: it is not one that this server gave out")
	}
	return c, nil
}

func (a *API) list(c *Call, res *resource.Resource) error {
	options, filter, err := listOptions(c, res)
	if err != nil {
		return err
	}
	p, err := a.present(c, res, offer{metadata: asMetadataList})
	if err != nil {
		return err
	}
	filter.Damaged = warnOfDamage(c)
	records, listMeta, err := a.page(c, res, options, filter)
	if err != nil {
		return err
	}
	items := make([]item, len(records))
	for i, record := range records {
		items[i].record = record
	}
	return p.replyList(items, listMeta)
}

// warnOfDamage names the first few objects that a reply leaves out for being damaged.
func warnOfDamage(c *Call) func(*store.Record) {
	const most = 20
	count := 0
	return func(record *store.Record) {
		count++
		if count <= most {
			c.Warn(record.Damage().Error())
		}
	}
}

func (a *API) page(c *Call, res *resource.Resource, options *metav1.ListOptions, filter *registry.Filter) ([]*store.Record, metav1.ListMeta, error) {
	view, from, err := a.view(c.Context(), res, options)
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	limit := options.Limit
	if options.ResourceVersion == "0" && !a.AlwaysPages {
		limit = 0
	}
	records, more, err := filter.Page(c.Context(), view, from, limit)
	listMeta := metav1.ListMeta{ResourceVersion: registry.Version(view.Revision)}
	if more {
		next := records[len(records)-1].Name + "\x00"
		listMeta.Continue = continuation{Revision: view.Revision, From: next}.String()
		if !filter.Selects() {
			listMeta.RemainingItemCount = new(int64)
			view.Range(c.Key().Namespace, next, func(*store.Record) bool {
				*listMeta.RemainingItemCount++
				return true
			})
		}
	}
	return records, listMeta, err
}

// view returns the state that a list is of, and the name at which its page starts.
func (a *API) view(ctx context.Context, res *resource.Resource, options *metav1.ListOptions) (store.View, string, error) {
	version, exact := options.ResourceVersion, options.ResourceVersionMatch == metav1.ResourceVersionMatchExact
	var resume continuation
	var err error
	if options.Continue != "" {
		if version != "" && version != "0" {
			return store.View{}, "", apierrors.NewBadRequest("specifying resource version is not allowed when using continue")
		}
		if resume, err = parseContinuation(options.Continue); err != nil {
			return store.View{}, "", err
		}
		version, exact = "", resume.Revision > 0
		if exact {
			version = registry.Version(resume.Revision)
		}
	}
	revision, err := a.awaitVersion(ctx, version)
	if err != nil {
		return store.View{}, "", err
	}
	table := a.Registry.Table(res)
	if !exact && (revision == 0 || options.Limit <= 0 || options.ResourceVersionMatch != "") {
		return table.Now(), resume.From, nil
	}
	view, err := table.At(revision)
	if err == nil {
		return view, resume.From, nil
	}
	expired := apierrors.NewResourceExpired("The resourceVersion for the provided list is too old.")
	if options.Continue != "" {
		expired.ErrStatus.Message = "The continue token is too old for a consistent list. Start again without it, or go on from the current state with the token in this reply."
		expired.ErrStatus.Continue = continuation{From: resume.From}.String()
	}
	return store.View{}, "", expired
}
