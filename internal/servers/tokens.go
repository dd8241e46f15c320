package servers

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/fleet"
	"github.com/proa-run/proa/internal/registry"
	"github.com/proa-run/proa/internal/store"
)

// token is what the cluster keeps of a server's token. It is no Secret, since whoever may write
// those could then make one, and be handed the cluster's keys.
type token struct {
	Digest  []byte    `json:"digest"`
	Expires time.Time `json:"expires"`
}

func (s *Server) tokens() store.Notes[token] {
	return store.NotesIn[token](s.Store, store.ServersFolder+"tokens/")
}

// CreateToken returns a token with which machines may join as servers.
func (s *Server) CreateToken(ctx context.Context, life time.Duration) (text string, expires time.Time, err error) {
	for id, old := range s.tokens().All() {
		if time.Since(old.Expires) > 24*time.Hour {
			_ = s.tokens().Delete(ctx, id, store.Whatever) // the next token tries again
		}
	}
	text, id, secret := fleet.NewToken(s.config.Keys.CA)
	sum, expires := sha256.Sum256([]byte(secret)), time.Now().Add(life).UTC()
	_, err = s.tokens().Put(ctx, id, token{sum[:], expires}, 0)
	return text, expires, err
}

// Identify is the [auth.TokenSource] of those tokens.
func (s *Server) Identify(_ context.Context, bearer string, _ []string) (*auth.Identity, error) {
	id, secret, _ := strings.Cut(bearer, ".")
	known, _ := s.tokens().Get(id)
	if sum := sha256.Sum256([]byte(secret)); subtle.ConstantTimeCompare(sum[:], known.Digest) != 1 {
		return nil, nil
	}
	if time.Now().After(known.Expires) {
		return nil, errors.New("the token has expired")
	}
	return &auth.Identity{User: registry.User{Username: "proa:joining:" + id, Groups: []string{auth.Joiners, joiningServers}}}, nil
}

const joiningServers = "proa:joining-servers"

// Authorize is the [auth.Authorizer] that lets their holders ask to join.
func Authorize(_ context.Context, a auth.Access) auth.Decision {
	return auth.Decision{Allowed: a.Path == JoinPath && slices.Contains(a.User.Groups, joiningServers)}
}
