// Package audit records requests in a log, as far as a policy asks, in upstream's form.
package audit

import (
	"io"

	auditapi "k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	upstream "k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	auditlog "k8s.io/apiserver/plugin/pkg/audit/log"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
)

// Log is where events go.
type Log struct {
	policy upstream.PolicyRuleEvaluator
	sink   upstream.Sink
}

// New returns a log with the policy in a file. The format is json or legacy. out gets whole lines, from many goroutines.
func New(policyFile, format string, out io.Writer) (*Log, error) {
	rules, err := policy.LoadPolicyFromFile(policyFile)
	if err != nil {
		return nil, err
	}
	return &Log{policy: policy.NewPolicyRuleEvaluator(rules), sink: auditlog.NewBackend(out, format, auditv1.SchemeGroupVersion)}, nil
}

// settingsFor asks the policy about a request. sender is nil if nobody could be authenticated.
func (l *Log) settingsFor(info *request.Info, sender *request.User) (settings upstream.RequestAuditConfig, wanted bool) {
	asked := authorizer.AttributesRecord{
		Verb: info.Verb, Path: info.Path, ResourceRequest: info.Resource != "", Namespace: info.Namespace, Name: info.Name,
		APIGroup: info.Group, APIVersion: info.Version, Resource: info.Resource, Subresource: info.Subresource,
	}
	if sender != nil {
		asked.User = &user.DefaultInfo{Name: sender.Name, Groups: sender.Groups}
	}
	settings = l.policy.EvaluatePolicyRule(asked)
	return settings, settings.Level != auditapi.LevelNone
}
