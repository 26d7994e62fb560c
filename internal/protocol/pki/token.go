package pki

import "github.com/golang-jwt/jwt/v5"

// Issuer is the issuer of every token but those in Secrets, and the audience of those meant for the apiserver.
const Issuer = "https://kubernetes.default.svc"

// secretIssuer is the issuer that upstream gives the tokens in Secrets.
const secretIssuer = "kubernetes/serviceaccount"

// Claims is what a token says. The subject is the user's name.
type Claims struct {
	jwt.RegisteredClaims
	// Groups are the groups of a user that is not a service account.
	Groups []string `json:"groups,omitempty"`
	// ServiceAccount is set in a service account's token, in upstream's form.
	ServiceAccount *ServiceAccountClaims `json:"kubernetes.io,omitempty"`
	SecretClaims
}

// SecretClaims are set in a token that is kept in a Secret. It has no audience, and does not expire.
type SecretClaims struct {
	Namespace  string `json:"kubernetes.io/serviceaccount/namespace,omitempty"`
	Secret     string `json:"kubernetes.io/serviceaccount/secret.name,omitempty"`
	Account    string `json:"kubernetes.io/serviceaccount/service-account.name,omitempty"`
	AccountUID string `json:"kubernetes.io/serviceaccount/service-account.uid,omitempty"`
}

// ServiceAccountClaims names the objects with which a token ends.
type ServiceAccountClaims struct {
	Namespace      string `json:"namespace"`
	ServiceAccount Bound  `json:"serviceaccount"`
	Pod            *Bound `json:"pod,omitempty"`
	Secret         *Bound `json:"secret,omitempty"`
	Node           *Bound `json:"node,omitempty"`
	// WarnAfter is when the token would have ended, had its life not been extended.
	WarnAfter *jwt.NumericDate `json:"warnafter,omitempty"`
}

// Bound is an object that a token is bound to.
type Bound struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// Token returns a token for a user, which does not expire.
func (a *Authority) Token(user string, groups ...string) (string, error) {
	return a.Sign(Claims{RegisteredClaims: jwt.RegisteredClaims{Subject: user, Audience: []string{Issuer}}, Groups: groups})
}
