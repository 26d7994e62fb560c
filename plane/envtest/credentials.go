package envtest

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/internal/manifest"
	"github.com/miniplane/miniplane/internal/protocol/pki"
)

func (f *flags) loadTLS() (err error) {
	server := &f.node.Server
	server.TLS = &tls.Config{Certificates: make([]tls.Certificate, 1)}
	if server.TLS.MinVersion, err = cliflag.TLSVersion(f.tlsVersion); err != nil {
		return fmt.Errorf("--tls-min-version: %w", err)
	}
	if server.TLS.CipherSuites, err = cliflag.TLSCipherSuites(f.cipherSuites); err != nil {
		return fmt.Errorf("--tls-cipher-suites: %w", err)
	}
	if f.certFile != "" || f.keyFile != "" {
		if server.TLS.Certificates[0], err = tls.LoadX509KeyPair(f.certFile, f.keyFile); err != nil {
			return fmt.Errorf("--tls-cert-file and --tls-private-key-file: %w", err)
		}
	} else if server.TLS.Certificates[0], err = f.certificateInFolder(); err != nil {
		return fmt.Errorf("--cert-dir: %w", err)
	}
	if f.proxyCertFile != "" && f.proxyKeyFile != "" {
		if server.ProxyCertificate, err = tls.LoadX509KeyPair(f.proxyCertFile, f.proxyKeyFile); err != nil {
			return fmt.Errorf("--proxy-client-cert-file and --proxy-client-key-file: %w", err)
		}
	}
	return nil
}

// certificateInFolder returns the pair in --cert-dir. As upstream, it first makes one if there is none.
func (f *flags) certificateInFolder() (tls.Certificate, error) {
	certFile, keyFile := filepath.Join(f.certDir, "apiserver.crt"), filepath.Join(f.certDir, "apiserver.key")
	if f.certDir != "" {
		if found, err := certutil.CanReadCertAndKey(certFile, keyFile); err != nil {
			return tls.Certificate{}, err
		} else if found {
			return tls.LoadX509KeyPair(certFile, keyFile)
		}
	}
	authority, err := pki.New()
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := authority.Issue(pki.Subject{Name: "kube-apiserver", Hosts: []string{
		f.node.Host, "localhost", "127.0.0.1", "::1", f.node.Server.Services.APIAddress().String(), "kubernetes", "kubernetes.default", "kubernetes.default.svc",
	}})
	pair.Cert = append(pair.Cert, authority.CACert...)
	if err == nil && f.certDir != "" {
		err = errors.Join(certutil.WriteCert(certFile, pair.Cert), keyutil.WriteKey(keyFile, pair.Key))
	}
	if err != nil {
		return tls.Certificate{}, err
	}
	return pair.TLS()
}

// loadCredentials reads the files that say who users are.
func (f *flags) loadCredentials() (err error) {
	options := &f.node.Server.Authentication
	if f.clientCAFile != "" {
		if options.ClientCAs, err = certutil.CertsFromFile(f.clientCAFile); err != nil {
			return fmt.Errorf("--client-ca-file: %w", err)
		}
	}
	if f.proxyCAFile != "" {
		options.FrontProxy = &f.proxy
		if f.proxy.CAs, err = certutil.CertsFromFile(f.proxyCAFile); err != nil {
			return fmt.Errorf("--requestheader-client-ca-file: %w", err)
		}
	}
	if f.tokenFile != "" {
		if options.Tokens, err = readTokens(f.tokenFile); err != nil {
			return fmt.Errorf("--token-auth-file: %w", err)
		}
	}
	return nil
}

// readTokens reads lines of TOKEN,NAME,UID and, if there are any, the groups.
func readTokens(path string) (map[string]*apiserver.User, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, err = manifest.Text(text)
	}
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(text))
	reader.FieldsPerRecord = -1
	records, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	users := map[string]*apiserver.User{}
	for i, record := range records {
		if len(record) < 3 {
			return nil, fmt.Errorf("record %d of %s needs a token, a user's name and a UID", i+1, path)
		}
		user := &apiserver.User{Name: record[1], UID: record[2]}
		if len(record) > 3 {
			user.Groups = strings.Split(record[3], ",")
		}
		if record[0] != "" {
			users[record[0]] = user.Authenticated()
		}
	}
	return users, nil
}

// loadAccountKeys reads the keys of service accounts' tokens. Old versions of envtest name none, and get new ones.
func (f *flags) loadAccountKeys() error {
	options := &f.node.Server.Authentication
	if most := options.LongestToken; most != 0 && (most < time.Hour || most > 1<<32*time.Second) {
		return errors.New("--service-account-max-token-expiration must be between 1 hour and 2^32 seconds")
	}
	var trusted []crypto.PublicKey
	for _, file := range f.accountKeyFiles {
		keys, err := keyutil.PublicKeysFromFile(file)
		if err != nil {
			return fmt.Errorf("--service-account-key-file: %w", err)
		}
		for _, key := range keys {
			trusted = append(trusted, key)
		}
	}
	var signer crypto.Signer
	if f.signingKeyFile != "" {
		key, err := keyutil.PrivateKeyFromFile(f.signingKeyFile)
		if err != nil {
			return fmt.Errorf("--service-account-signing-key-file: %w", err)
		}
		if len(trusted) == 0 {
			return errors.New("--service-account-signing-key-file needs --service-account-key-file")
		}
		signer = key.(crypto.Signer)
	} else {
		key, _, err := pki.NewKey()
		if err != nil {
			return err
		}
		signer, trusted = key, append(trusted, key.Public())
	}
	if len(f.issuers) == 0 {
		f.issuers = []string{pki.Issuer}
	}
	var err error
	if options.Accounts, err = pki.NewKeyring(f.issuers, signer, trusted); err != nil {
		return fmt.Errorf("--service-account-key-file and --service-account-signing-key-file: %w", err)
	}
	return nil
}
