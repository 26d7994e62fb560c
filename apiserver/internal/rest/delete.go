package rest

import (
	"context"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

// deleteOptions reads them from the body or, without one, from the query.
func deleteOptions(c *Call, res *resource.Resource) (registry.Op, *metav1.DeleteOptions, error) {
	op, options := c.Op(res), &metav1.DeleteOptions{}
	body, err := c.Body()
	if err == nil && len(body) > 0 {
		err = c.decode(body, metav1.SchemeGroupVersion.WithKind("DeleteOptions"), options, nil)
		c.showBody(metainternalversion.SchemeGroupVersion.WithKind("DeleteOptions"), options) // as upstream labels them
	} else if err == nil {
		if err = metav1.Convert_url_Values_To_v1_DeleteOptions(&c.Query, options, nil); err != nil {
			err = apierrors.NewBadRequest(err.Error())
		}
	}
	if err != nil {
		return op, nil, err
	}
	options.TypeMeta = optionsType("DeleteOptions")
	if len(options.DryRun) == 0 {
		options.DryRun = c.Query["dryRun"]
	}
	op.DryRun = len(options.DryRun) > 0
	return op, options, invalidOptions(options.Kind, metavalidation.ValidateDeleteOptions(options))
}

func (a *API) delete(c *Call, res *resource.Resource) error {
	op, options, err := deleteOptions(c, res)
	if err != nil {
		return err
	}
	p, err := a.present(c, res, offer{metadata: asMetadata})
	if err != nil {
		return err
	}
	result, err := a.Registry.Delete(c.Context(), op, options)
	code := http.StatusOK
	switch {
	case err != nil:
		return err
	case result.Gone && (!res.ReturnDeleted || result.Damaged):
		return c.Succeed(code, &metav1.StatusDetails{Name: c.Name, Group: res.Group, Kind: res.Plural, UID: result.Object.GetUID()})
	case !result.Gone && options.OrphanDependents != nil && !*options.OrphanDependents:
		code = http.StatusAccepted
	}
	return p.reply(code, item{object: result.Object, record: result.Record})
}

func (a *API) deleteCollection(c *Call, res *resource.Resource) error {
	op, options, err := deleteOptions(c, res)
	if err != nil {
		return err
	}
	listing, filter, err := listOptions(c, res)
	if err != nil {
		return err
	}
	p, err := a.present(c, res, offer{metadata: asMetadataList})
	if err != nil {
		return err
	}
	// Nobody can tell whether a damaged object has what a selector asks for.
	var damaged []*store.Record
	filter.Damaged = warnOfDamage(c)
	if !filter.Selects() {
		filter.Damaged = func(record *store.Record) { damaged = append(damaged, record) }
	}
	records, listMeta, err := a.page(c, res, listing, filter)
	if err != nil {
		return err
	}
	items := make([]item, len(records))
	for i, record := range records {
		items[i].record = record
	}
	if err := a.deleteAll(c.Context(), op, options, append(records, damaged...)); err != nil {
		return err
	}
	return p.replyList(items, listMeta)
}

// deleteAll deletes each record, and returns the first failure: a Status holds only one.
func (a *API) deleteAll(ctx context.Context, op registry.Op, options *metav1.DeleteOptions, records []*store.Record) (first error) {
	// Upstream deletes one by one, in order of name. With more than these that would be slow.
	const mostInOrder = 32
	var once sync.Once
	remove := func(record *store.Record) error {
		one := op
		one.Key = record.Key()
		if _, err := a.Registry.Delete(ctx, one, options); err != nil && !apierrors.IsNotFound(err) {
			once.Do(func() { first = err })
		}
		return nil
	}
	if len(records) > mostInOrder {
		_ = runner.Parallel(records, remove)
		return first
	}
	for _, record := range records {
		_ = remove(record)
	}
	return first
}
