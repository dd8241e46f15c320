// Package auth decides who makes a request, and whether they may.
package auth

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/proa-run/proa/internal/registry"
)

// The names that upstream gives to those it knows nothing else of.
const (
	Masters         = "system:masters"
	anonymous       = "system:anonymous"
	authenticated   = "system:authenticated"
	unauthenticated = "system:unauthenticated"
)

// Authenticator knows users by their client certificates.
type Authenticator struct {
	// ClientCAs are the authorities whose certificates name users.
	ClientCAs *x509.CertPool
}

// connection remembers the check of a certificate, which costs more than most requests.
type connection struct {
	once sync.Once
	user registry.User
	err  error
}

type connectionKey struct{}

// WithConnection returns the context for one connection's requests.
func WithConnection(ctx context.Context) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{})
}

// Authenticate returns who sent a request. With no credential that is system:anonymous; a bad
// credential is an error.
func (a *Authenticator) Authenticate(r *http.Request) (registry.User, error) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		if r.Header.Get("Authorization") != "" {
			return registry.User{}, errors.New("the token is not one that this server accepts")
		}
		return registry.User{Username: anonymous, Groups: []string{unauthenticated}}, nil
	}
	chain := r.TLS.PeerCertificates
	if time.Now().After(chain[0].NotAfter) {
		return registry.User{}, errors.New("the client certificate has expired")
	}
	conn := r.Context().Value(connectionKey{}).(*connection)
	conn.once.Do(func() { conn.user, conn.err = a.verify(chain) })
	return conn.user, conn.err
}

func (a *Authenticator) verify(chain []*x509.Certificate) (registry.User, error) {
	options := x509.VerifyOptions{Roots: a.ClientCAs, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return registry.User{}, fmt.Errorf("the client certificate is not this cluster's: %w", err)
	}
	subject := chain[0].Subject
	if subject.CommonName == "" {
		return registry.User{}, errors.New("the client certificate names no user")
	}
	return registry.User{Username: subject.CommonName, Groups: slices.Concat(subject.Organization, []string{authenticated})}, nil
}
