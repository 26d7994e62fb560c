package auth

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
)

// Impersonate returns the user that a request's headers ask to act as, if the sender may
// impersonate each part of that identity. Without such headers it returns the sender.
func Impersonate(sender *request.User, header http.Header, authorize func(*request.Info) error) (*request.User, error) {
	name, groups := header.Get(authenticationv1.ImpersonateUserHeader), header[authenticationv1.ImpersonateGroupHeader]
	uid := header.Get(authenticationv1.ImpersonateUIDHeader)
	var extra map[string][]string
	for field, values := range header {
		if key, ok := strings.CutPrefix(field, authenticationv1.ImpersonateUserExtraHeaderPrefix); ok {
			if unescaped, err := url.PathUnescape(key); err == nil {
				key = unescaped
			}
			if extra == nil {
				extra = map[string][]string{}
			}
			extra[strings.ToLower(key)] = values
		}
	}
	if name == "" {
		if len(groups) > 0 || uid != "" || extra != nil {
			return nil, apierrors.NewBadRequest("impersonating groups, a uid or extra values needs a user to impersonate too")
		}
		return sender, nil
	}

	user, asked := &request.User{Name: name}, []*request.Info{{Resource: "users", Name: name}}
	if account, ok := strings.CutPrefix(name, request.ServiceAccountPrefix); ok && strings.Count(account, ":") == 1 {
		namespace, account, _ := strings.Cut(account, ":")
		user, asked[0] = ServiceAccountUser(namespace, account), &request.Info{Resource: "serviceaccounts", Namespace: namespace, Name: account}
	}
	user.UID, user.Extra = uid, extra
	if len(groups) > 0 {
		user.Groups = slices.Clone(groups)
	}
	for _, group := range groups {
		asked = append(asked, &request.Info{Resource: "groups", Name: group})
	}
	if uid != "" {
		asked = append(asked, &request.Info{Group: authenticationv1.GroupName, Resource: "uids", Name: uid})
	}
	for key, values := range extra {
		for _, value := range values {
			asked = append(asked, &request.Info{Group: authenticationv1.GroupName, Resource: "userextras", Subresource: key, Name: value})
		}
	}
	for _, info := range asked {
		info.User, info.Verb = sender, "impersonate"
		if err := authorize(info); err != nil {
			return nil, err
		}
	}

	switch {
	case user.In(request.Authenticated) || user.In(request.Unauthenticated):
	case name == request.Anonymous:
		user.Groups = append(user.Groups, request.Unauthenticated)
	default:
		user.Groups = append(user.Groups, request.Authenticated)
	}
	return user, nil
}
