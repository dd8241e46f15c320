package tokens

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/auth"
)

const (
	issuerTimeout = 10 * time.Second
	// idTokenMemory is how long a verified token is trusted, should its key be withdrawn meanwhile.
	idTokenMemory = 10 * time.Second
)

// OIDC is an issuer of ID tokens. The fields are upstream's --oidc flags.
type OIDC struct {
	IssuerURL, ClientID, CAFile   string
	UsernameClaim, UsernamePrefix string
	GroupsClaim, GroupsPrefix     string
	RequiredClaims                map[string]string
	SigningAlgorithms             []string
}

// issuerOf reads whom a JWT claims to be from, and checks nothing.
func issuerOf(token string) string {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 3 {
		return ""
	}
	var claims struct{ Iss string }
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	_ = json.Unmarshal(payload, &claims)
	return claims.Iss
}

// paced keeps tokens with made-up keys from turning into a flood of requests to the issuer.
type paced struct {
	http.RoundTripper
	*rate.Limiter
}

func (p paced) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := p.Wait(r.Context()); err != nil {
		return nil, err
	}
	response, err := p.RoundTripper.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, 1<<20)
	}
	return response, err
}

// Source returns the issuer's tokens. It first calls the issuer when one is shown, so the server
// starts without it, and fetches its keys again when a token names a new one.
func (o OIDC) Source(log *slog.Logger) (auth.TokenSource, error) {
	if issuer, err := url.Parse(o.IssuerURL); err != nil || issuer.Scheme != "https" || issuer.Host == "" || o.ClientID == "" {
		return nil, errors.New("OIDC needs an issuer's URL that starts with https://, and a client ID")
	}
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: o.CAFile}})
	if err != nil {
		return nil, fmt.Errorf("the OIDC issuer's CA: %w", err)
	}
	calls := oidc.ClientContext(context.Background(), &http.Client{Transport: paced{transport, rate.NewLimiter(2, 10)}, Timeout: issuerTimeout})
	var mu sync.Mutex
	var discovered func() (*oidc.Provider, error)
	var retryAt time.Time
	provider := func() (*oidc.Provider, error) {
		mu.Lock()
		if discovered == nil || !retryAt.IsZero() && time.Now().After(retryAt) {
			retryAt, discovered = time.Time{}, sync.OnceValues(func() (*oidc.Provider, error) {
				found, err := oidc.NewProvider(calls, o.IssuerURL)
				if err != nil {
					log.Warn("the OIDC issuer cannot be asked", "error", err)
					mu.Lock()
					defer mu.Unlock()
					retryAt = time.Now().Add(time.Second)
				}
				return found, err
			})
		}
		current := discovered
		mu.Unlock()
		return current()
	}
	known := cache.NewLRUExpireCache(rememberedTokens)
	return func(ctx context.Context, token string, _ []string) (*auth.Identity, error) {
		hash := sha256.Sum256([]byte(token))
		if identity, ok := known.Get(hash); ok {
			return identity.(*auth.Identity), nil
		}
		if issuerOf(token) != o.IssuerURL {
			return nil, nil
		}
		issuer, err := provider()
		if err != nil {
			return nil, errors.New("the OIDC issuer cannot be reached")
		}
		verified, err := issuer.Verifier(&oidc.Config{ClientID: o.ClientID, SupportedSigningAlgs: o.SigningAlgorithms}).Verify(ctx, token)
		if err != nil {
			return nil, fmt.Errorf("%.200w", err)
		}
		identity, err := o.identify(verified)
		if err == nil {
			known.Add(hash, identity, min(idTokenMemory, time.Until(verified.Expiry)))
		}
		return identity, err
	}, nil
}

func (o OIDC) identify(token *oidc.IDToken) (*auth.Identity, error) {
	var claims map[string]any
	if err := token.Claims(&claims); err != nil {
		return nil, err
	}
	for name, value := range o.RequiredClaims {
		if claims[name] != value {
			return nil, fmt.Errorf("the ID token's claim %q does not have the required value", name)
		}
	}
	claim, prefix := cmp.Or(o.UsernameClaim, "sub"), o.UsernamePrefix
	name, _ := claims[claim].(string)
	if verified, stated := claims["email_verified"]; name == "" || claim == "email" && stated && verified != true {
		return nil, fmt.Errorf("the ID token's claim %q is missing, or not verified", claim)
	}
	if prefix == "-" {
		prefix = ""
	} else if prefix == "" && claim != "email" {
		prefix = o.IssuerURL + "#"
	}
	identity := &auth.Identity{}
	identity.User.Username = prefix + name
	groups, isList := claims[o.GroupsClaim].([]any)
	if one := claims[o.GroupsClaim]; !isList && one != nil {
		groups = []any{one}
	}
	for _, group := range groups {
		text, ok := group.(string)
		if !ok {
			return nil, fmt.Errorf("the ID token's claim %q must hold strings", o.GroupsClaim)
		}
		identity.User.Groups = append(identity.User.Groups, o.GroupsPrefix+text)
	}
	return identity, nil
}
