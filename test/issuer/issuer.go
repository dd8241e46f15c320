// Package issuer is an OpenID Connect issuer on loopback, for tests.
package issuer

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// ClientID is the audience of its tokens.
const ClientID = "kubectl"

// Issuer signs ID tokens. At its token endpoint, a refresh token is the e-mail address to sign in as.
type Issuer struct {
	URL, CAFile string
	t           testing.TB
	key         atomic.Pointer[jose.JSONWebKey]
}

// Start returns an issuer that stops with the test.
func Start(t testing.TB) *Issuer {
	i, routes := &Issuer{t: t, CAFile: filepath.Join(t.TempDir(), "ca.pem")}, http.NewServeMux()
	serve := func(path string, answer func(*http.Request) any) {
		routes.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer(r))
		})
	}
	serve("/.well-known/openid-configuration", func(*http.Request) any {
		return map[string]string{"issuer": i.URL, "jwks_uri": i.URL + "/keys", "token_endpoint": i.URL + "/token"}
	})
	serve("/keys", func(*http.Request) any { return jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Load().Public()}} })
	serve("/token", func(r *http.Request) any {
		return map[string]string{"access_token": "unused", "token_type": "Bearer", "id_token": i.Token(map[string]any{"email": r.FormValue("refresh_token")})}
	})
	server := httptest.NewTLSServer(routes)
	t.Cleanup(server.Close)
	i.URL = server.URL
	i.check(os.WriteFile(i.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	i.Rotate()
	return i
}

func (i *Issuer) check(err error) {
	if err != nil {
		i.t.Error(err)
	}
}

// Rotate replaces the key.
func (i *Issuer) Rotate() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	i.check(err)
	i.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"})
}

// Token returns a valid token of the group "developers", with some claims replaced.
func (i *Issuer) Token(replaced map[string]any) string {
	claims := map[string]any{"iss": i.URL, "aud": ClientID, "sub": "1", "email": "user@example.com", "groups": []string{"developers"}, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, replaced)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: i.key.Load()}, nil)
	i.check(err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	i.check(err)
	return token
}
