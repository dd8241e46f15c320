package cli

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/proa-run/proa/internal/auth/tokens"
	"github.com/proa-run/proa/internal/cluster"
)

// addSecurityFlags adds them under the names of upstream's, where it has one.
func addSecurityFlags(flags *pflag.FlagSet, s *cluster.Security) {
	flags.StringSliceVar(&s.Hosts, "tls-san", nil, "further `names` and addresses for the server's certificate")
	flags.StringVar(&s.ClientCAFile, "client-ca-file", "", "a `file` of further authorities whose certificates name users")
	flags.StringVar(&s.TokenFile, "token-auth-file", "", "a `file` with lines of token,user,uid,\"group,group\"")
	flags.StringVar(&s.TokenWebhook, "authentication-token-webhook-config-file", "", "the kubeconfig `file` of a server that reviews tokens")
	flags.DurationVar(&s.TokenMemory, "authentication-token-webhook-cache-ttl", 2*time.Minute, "how long its answers are remembered")
	flags.StringVar(&s.Issuer, "service-account-issuer", tokens.DefaultIssuer, "the `URL` that ServiceAccount tokens name as their issuer")
	flags.StringSliceVar(&s.Audiences, "api-audiences", nil, "the `audiences` that a token for the API must have one of (default the issuer)")

	o := &s.OIDC
	flags.StringVar(&o.IssuerURL, "oidc-issuer-url", "", "the `URL` of an OpenID Connect issuer")
	flags.StringVar(&o.ClientID, "oidc-client-id", "", "the `audience` that its tokens must have")
	flags.StringVar(&o.CAFile, "oidc-ca-file", "", "the `file` with its authority (default the system's)")
	flags.StringVar(&o.UsernameClaim, "oidc-username-claim", "sub", "the `claim` that names the user")
	flags.StringVar(&o.UsernamePrefix, "oidc-username-prefix", "", "a `prefix` for users, or - for none (default ISSUER#, unless the claim is email)")
	flags.StringVar(&o.GroupsClaim, "oidc-groups-claim", "", "the `claim` that lists the groups")
	flags.StringVar(&o.GroupsPrefix, "oidc-groups-prefix", "", "a `prefix` for groups")
	flags.StringToStringVar(&o.RequiredClaims, "oidc-required-claim", nil, "a `claim=value` that tokens must have")
	flags.StringSliceVar(&o.SigningAlgorithms, "oidc-signing-algs", []string{"RS256"}, "the `algorithms` that tokens may be signed with")

	flags.StringSliceVar(&s.Modes, "authorization-mode", nil, "the authorizers, in order: Node, RBAC, Webhook, AlwaysAllow (default Node,RBAC, and Webhook if it has a file)")
	flags.StringVar(&s.AuthorizationWebhook, "authorization-webhook-config-file", "", "the kubeconfig `file` of a server that reviews accesses")
	flags.DurationVar(&s.AllowedMemory, "authorization-webhook-cache-authorized-ttl", 5*time.Minute, "how long its yes is remembered")
	flags.DurationVar(&s.RefusedMemory, "authorization-webhook-cache-unauthorized-ttl", 30*time.Second, "how long its no is remembered")

	flags.StringVar(&s.SecretsKeyFile, "secrets-key-file", "", "a `file` outside the data directory for the key that encrypts Secrets")
	flags.StringVar(&s.Audit.PolicyFile, "audit-policy-file", "", "a `file` with an audit Policy")
	flags.StringVar(&s.Audit.Path, "audit-log-path", "", "the `file` of the audit log, or - for standard output")
	flags.IntVar(&s.Audit.MaxMegabytes, "audit-log-maxsize", 100, "the `megabytes` at which the audit log is set aside")
	flags.IntVar(&s.Audit.MaxBackups, "audit-log-maxbackup", 10, "how many of those are kept; 0 keeps all")
	flags.IntVar(&s.Seats, "max-requests-inflight", 0, "the requests that run at once; one user gets half (default 128 for each core)")
}
