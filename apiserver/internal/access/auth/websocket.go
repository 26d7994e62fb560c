package auth

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
)

// tokenProtocol starts the subprotocol in which a browser, which can't set a header on a WebSocket, sends its token.
const tokenProtocol = "base64url.bearer.authorization.k8s.io."

// protocolToken returns the user of a token among a WebSocket's subprotocols, or nil if there is none.
// It takes the token out, so that it is neither echoed nor passed on.
func (a *Authenticator) protocolToken(r *http.Request) (*request.User, error) {
	var tokens, others []string
	for protocol := range strings.SplitSeq(strings.Join(r.Header.Values(wsstream.WebSocketProtocolHeader), ","), ",") {
		protocol = strings.TrimSpace(protocol)
		if token, ok := strings.CutPrefix(protocol, tokenProtocol); ok {
			tokens = append(tokens, token)
		} else {
			others = append(others, protocol)
		}
	}
	if len(tokens) == 0 {
		return nil, nil
	}
	r.Header.Set(wsstream.WebSocketProtocolHeader, strings.Join(others, ","))
	if len(tokens) > 1 || len(others) == 0 {
		return nil, errors.New("a WebSocket takes one token, and another subprotocol for the answer to name")
	}
	token, err := base64.RawURLEncoding.DecodeString(tokens[0])
	if err != nil {
		return nil, err
	}
	user, _, err := a.token(r.Context(), string(token), nil)
	return user, err
}
