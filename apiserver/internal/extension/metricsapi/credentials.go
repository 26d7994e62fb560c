package metricsapi

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/cert"
)

func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return bytes.TrimSpace(data), err
}

// transport trusts the authorities and sends the token that the options name.
func (o PrometheusOptions) transport() (http.RoundTripper, error) {
	plain := &http.Transport{DisableKeepAlives: true}
	if o.CAFile != "" {
		plain.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
		text, err := readText(o.CAFile)
		if err == nil {
			plain.TLSClientConfig.RootCAs, err = cert.NewPoolFromBytes(text)
		}
		if err != nil {
			return nil, fmt.Errorf("reading --prometheus-ca-file: %w", err)
		}
	}
	if o.TokenFile == "" {
		return plain, nil
	}
	sender := tokenSender{o.TokenFile, plain}
	_, err := sender.token()
	return sender, err
}

// tokenSender reads the token's file for each request, since such tokens are rotated.
type tokenSender struct {
	file string
	next http.RoundTripper
}

func (s tokenSender) token() (string, error) {
	text, err := readText(s.file)
	if err != nil {
		return "", fmt.Errorf("reading --prometheus-token-file: %w", err)
	} else if len(bytes.Fields(text)) != 1 {
		return "", fmt.Errorf("--prometheus-token-file is %s, which must hold a token and nothing else", s.file)
	}
	return string(text), nil
}

func (s tokenSender) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := s.token()
	if err != nil {
		return nil, err
	}
	return transport.NewBearerAuthRoundTripper(token, s.next).RoundTrip(request)
}
