package policystatus

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiservercel "k8s.io/apiserver/pkg/cel"
	celopenapi "k8s.io/apiserver/pkg/cel/openapi"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"
)

// mostKinds is how many of a policy's kinds are checked, as upstream's are.
const mostKinds = 10

// objectType is a kind, and its schema as CEL sees it.
type objectType struct {
	kind     schema.GroupVersionKind
	declared *apiservercel.DeclType
}

// typesOf returns the types of a policy's objects, and that of its params or nil. It passes over
// wildcards, subresources, and what is not served.
func typesOf(ctx context.Context, client *discovery.DiscoveryClient, spec *registrationv1.ValidatingAdmissionPolicySpec) (objects []objectType, params *apiservercel.DeclType, _ error) {
	var kinds []schema.GroupVersionKind
	for _, rule := range ptr.Deref(spec.MatchConstraints, registrationv1.MatchResources{}).ResourceRules {
		named, err := kindsOf(ctx, client, rule.Rule)
		if err != nil {
			return nil, nil, err
		}
		kinds = append(kinds, named...)
	}
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int {
		return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Version, b.Version), strings.Compare(a.Kind, b.Kind))
	})
	kinds = slices.Compact(kinds)
	for _, kind := range kinds[:min(len(kinds), mostKinds)] {
		declared, err := declare(client, kind, "")
		if err != nil {
			return nil, nil, err
		} else if declared != nil {
			objects = append(objects, objectType{kind, declared})
		}
	}
	if spec.ParamKind == nil {
		return objects, nil, nil
	}
	params, err := declare(client, schema.FromAPIVersionAndKind(spec.ParamKind.APIVersion, spec.ParamKind.Kind), "Params")
	return objects, params, err
}

func kindsOf(ctx context.Context, client *discovery.DiscoveryClient, rule registrationv1.Rule) (kinds []schema.GroupVersionKind, _ error) {
	for _, group := range rule.APIGroups {
		for _, version := range rule.APIVersions {
			if strings.ContainsAny(group+version, "*/%") {
				continue
			}
			groupVersion := schema.GroupVersion{Group: group, Version: version}
			served, err := client.ServerResourcesForGroupVersionWithContext(ctx, groupVersion.String())
			if apierrors.IsNotFound(err) || apierrors.IsServiceUnavailable(err) {
				continue
			} else if err != nil {
				return nil, err
			}
			for _, r := range served.APIResources {
				if slices.Contains(rule.Resources, r.Name) && !strings.Contains(r.Name, "/") {
					kinds = append(kinds, groupVersion.WithKind(r.Kind))
				}
			}
		}
	}
	return kinds, nil
}

// declare returns nil for a kind without a schema. The suffix keeps apart two uses of one kind.
func declare(client *discovery.DiscoveryClient, kind schema.GroupVersionKind, suffix string) (*apiservercel.DeclType, error) {
	found, err := (&resolver.ClientDiscoveryResolver{Discovery: client}).ResolveSchema(kind)
	if errors.Is(err, resolver.ErrSchemaNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if declared := celopenapi.SchemaDeclType(found, true); declared != nil {
		return declared.MaybeAssignTypeName(kind.Kind + suffix), nil
	}
	return nil, nil
}
