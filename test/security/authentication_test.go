package security

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"

	"github.com/proa-run/proa/internal/auth/tokens"
	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/test/ask"
	"github.com/proa-run/proa/test/issuer"
)

func (u user) token(account, spec string) string {
	u.Helper()
	return u.Post(core+"serviceaccounts/"+account+"/token", "{spec: {"+spec+"}}").Is(201).Field("status.token")
}

func TestAnAccountsTokenDiesWithWhatItIsBoundTo(t *testing.T) {
	admin := start(t, cluster.Security{})
	admin.Post(core+"serviceaccounts", named("robot")).Is(201)
	admin.Post(core+"pods", pod("p", "serviceAccountName: robot")).Is(201)
	plain, bound := admin.bearing(admin.token("robot", "")), admin.bearing(admin.token("robot", "boundObjectRef: {apiVersion: v1, kind: Pod, name: p}"))
	brief, foreign := admin.bearing(admin.token("robot", "expirationSeconds: 600")), admin.token("robot", "audiences: [vault]")
	bound.whoami().Is(201, "system:serviceaccount:default:robot", "system:serviceaccounts:default", `pod-name":["p"]`)
	admin.bearing(foreign).whoami().Is(401)
	admin.Post("/apis/authentication.k8s.io/v1/tokenreviews", "{spec: {audiences: [vault], token: "+foreign+"}}").Is(201, `"authenticated":true`)
	admin.Post(core+"serviceaccounts/default/token", "{spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: p}}}").Is(400)
	admin.Post(core+"serviceaccounts/robot/token", "{spec: {expirationSeconds: 5}}").Is(422)

	parts := strings.Split(plain.REST.BearerToken, ".")
	for _, forged := range []string{
		base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		parts[0] + "." + parts[1] + "." + strings.Split(foreign, ".")[2],
		startWith(t, cluster.Config{}).token("default", ""),
	} {
		admin.bearing(forged).Get("/readyz").Is(401)
	}

	brief.whoami().Is(201)
	admin.clock.Advance(12 * time.Minute)
	brief.whoami().Is(401, "expired")
	admin.Do("DELETE", core+"pods/p", "").Is(200)
	bound.whoami().Is(401)
	plain.whoami().Is(201)
	admin.Do("DELETE", core+"serviceaccounts/robot", "").Is(200)
	admin.Post(core+"serviceaccounts", named("robot")).Is(201)
	plain.whoami().Is(401)
}

func TestOthersCanVerifyATokenWithThePublishedKeys(t *testing.T) {
	admin := start(t, cluster.Security{})
	robot := admin.bearing(admin.token("default", ""))
	robot.Get("/.well-known/openid-configuration").Is(200, tokens.DefaultIssuer+"/openid/v1/jwks")
	keys := oidc.NewRemoteKeySet(oidc.ClientContext(t.Context(), robot.HTTP), admin.REST.Host+"/openid/v1/jwks")
	must(oidc.NewVerifier(tokens.DefaultIssuer, keys, &oidc.Config{ClientID: "vault", SupportedSigningAlgs: []string{"ES256"}}).Verify(t.Context(), admin.token("default", "audiences: [vault]")))
}

func TestATokenSecretIsFilledAndGoesWithItsAccount(t *testing.T) {
	admin := start(t, cluster.Security{})
	admin.Post(core+"serviceaccounts", named("robot")).Is(201)
	admin.Post(core+"secrets", "{metadata: {name: s, annotations: {kubernetes.io/service-account.name: robot}}, type: kubernetes.io/service-account-token}").Is(201)
	admin.eventually("it has a token", func() bool { return admin.Get(core+"secrets/s").Field("data.token") != "" })
	robot := admin.bearing(string(must(base64.StdEncoding.DecodeString(admin.Get(core + "secrets/s").Field("data.token")))))
	robot.whoami().Is(201, "default:robot")
	admin.Do("DELETE", core+"serviceaccounts/robot", "").Is(200)
	robot.whoami().Is(401)
	admin.eventually("the Secret is gone", func() bool { return admin.Get(core+"secrets/s").Code == 404 })
}

func TestTokensFromAFileAndForBootstrapping(t *testing.T) {
	admin := start(t, cluster.Security{TokenFile: writeFile(t, "\uFEFFopen-sesame,first,1,\"a, b\"\r\n# a comment\r\n\r\nother,second,2\r\n")})
	admin.bearing("open-sesame").whoami().Is(201, `"first"`, `["a","b","system:authenticated"]`)
	admin.bearing("open-sesam").whoami().Is(401)
	end := time.Now().Add(time.Hour).Format(time.RFC3339)
	admin.Post("/api/v1/namespaces/kube-system/secrets", `{metadata: {name: bootstrap-token-abcdef}, type: bootstrap.kubernetes.io/token,
 stringData: {token-id: abcdef, token-secret: 0123456789abcdef, usage-bootstrap-authentication: "true", expiration: "`+end+`"}}`).Is(201)
	admin.bearing("abcdef.0123456789abcdef").whoami().Is(201, "system:bootstrap:abcdef", "system:bootstrappers")
	admin.bearing("abcdef.0123456789abcdee").whoami().Is(401)
	admin.clock.Advance(2 * time.Hour)
	admin.bearing("abcdef.0123456789abcdef").whoami().Is(401)

	_, err := cluster.Start(t.Context(), cluster.Config{DataDir: t.TempDir(), Security: cluster.Security{TokenFile: writeFile(t, "a,b,c\nhush-hush,lonely\n")}})
	if text := fmt.Sprint(err); !strings.Contains(text, "line 2") || strings.Contains(text, "hush") {
		t.Errorf("a wrong file gets %v", err)
	}
}

func TestAnIssuersTokensHoldAcrossARotationOfItsKey(t *testing.T) {
	login := issuer.Start(t)
	admin := start(t, cluster.Security{OIDC: tokens.OIDC{
		IssuerURL: login.URL, ClientID: issuer.ClientID, CAFile: login.CAFile, UsernameClaim: "email", GroupsClaim: "groups", GroupsPrefix: "oidc:",
	}})
	admin.bearing(login.Token(nil)).whoami().Is(201, `"user@example.com"`, "oidc:developers")
	for _, claims := range []map[string]any{{"exp": 1}, {"aud": "other"}, {"iss": "https://other"}, {"email_verified": false}, {"email": 5}, {"groups": []int{1}}} {
		admin.bearing(login.Token(claims)).whoami().Is(401)
	}
	admin.bearing(issuer.Start(t).Token(map[string]any{"iss": login.URL})).whoami().Is(401)
	login.Rotate()
	admin.bearing(login.Token(nil)).whoami().Is(201)
}

func TestWebhooksAuthenticateAndAuthorizeAndADeadOneDenies(t *testing.T) {
	var asked atomic.Int32
	server, authority := ask.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		review := string(must(io.ReadAll(r.Body)))
		asked.Add(1)
		_, _ = fmt.Fprintf(w, `{"status":{"authenticated":%t,"user":{"username":"guest"},"allowed":%t,"reason":"by the book"}}`, strings.Contains(review, "ticket"), strings.Contains(review, "configmaps"))
	}))
	file := kubeconfigOf(t, server, authority)
	admin := start(t, cluster.Security{TokenWebhook: file, AuthorizationWebhook: file, TokenMemory: time.Hour, AllowedMemory: time.Hour, Modes: []string{"Webhook", "RBAC"}})
	admin.grant("guest", "{verbs: [list], apiGroups: [''], resources: [pods]}")
	guest := admin.bearing("ticket")
	guest.Get(core + "configmaps").Is(200)
	if guest.Get(core + "configmaps").Is(200); asked.Load() != 2 {
		t.Errorf("the webhook was asked %d times", asked.Load())
	}
	guest.Get(core+"secrets").Is(403, "by the book")
	guest.Get(core + "pods").Is(200)
	admin.bearing("forgery").Get(core + "configmaps").Is(401)
	server.Close()
	guest.Get(core+"pods").Is(403, "gave no answer")
	admin.Get(core + "pods").Is(200)
}

func TestNobodyNamesThemselvesInAHeader(t *testing.T) {
	admin := start(t, cluster.Security{})
	claim := []string{"X-Remote-User", "root", "X-Remote-Group", "system:masters"}
	admin.bearing("").Do("GET", core+"secrets", "", claim...).Is(403, "system:anonymous")
	plain := admin.as("plain")
	plain.Do("GET", core+"secrets", "", claim...).Is(403, `"plain"`)

	plain.Do("GET", core+"secrets", "", "Impersonate-User", "reader").Is(403, "cannot impersonate")
	admin.grant("plain", "{verbs: [impersonate], apiGroups: [''], resources: [users], resourceNames: [reader]}")
	admin.grant("reader", "{verbs: [list], apiGroups: [''], resources: [secrets]}")
	plain.Do("GET", core+"secrets", "", "Impersonate-User", "reader").Is(200)
	for _, header := range []string{"Impersonate-Group", "Impersonate-Uid", "Impersonate-Extra-Scopes"} {
		plain.Do("GET", core+"secrets", "", "Impersonate-User", "reader", header, "system:masters").Is(403, "cannot impersonate")
		plain.Do("GET", core+"secrets", "", header, "system:masters").Is(400)
	}
	admin.Do("GET", core+"pods", "", "Impersonate-User", "reader").Is(403, `"reader" cannot list resource "pods"`)
}

const signingRequests = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

// ask posts a request, and returns what makes a user of its certificate.
func (u user) ask(name, signer, subject string, groups ...string) (ask.Answer, func(admin user) user) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	request := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: must(x509.CreateCertificateRequest(rand.Reader,
		&x509.CertificateRequest{Subject: pkix.Name{CommonName: subject, Organization: groups}}, key))})
	posted := u.Post(signingRequests, fmt.Sprintf("{metadata: {name: %s}, spec: {signerName: kubernetes.io/%s, usages: [client auth, digital signature], request: %s}}",
		name, signer, base64.StdEncoding.EncodeToString(request)))
	return posted, func(admin user) user {
		config := rest.AnonymousClientConfig(u.REST)
		admin.eventually(name+" is signed", func() bool {
			config.CertData = must(base64.StdEncoding.DecodeString(admin.Get(signingRequests + "/" + name).Field("status.certificate")))
			return len(config.CertData) > 0
		})
		config.KeyData = must(keyutil.MarshalPrivateKeyToPEM(key))
		return u.with(config)
	}
}

func TestASigningRequestNeedsSomeoneWhoMayApproveIt(t *testing.T) {
	admin := start(t, cluster.Security{})
	refused, _ := admin.ask("root", "kube-apiserver-client", "root", "system:masters")
	refused.Is(403)
	posted, signed := admin.ask("new", "kube-apiserver-client", "newcomer", "team")
	posted.Is(201)
	const approval = `{"status":{"conditions":[{"type":"Approved","status":"True"}]}}`
	admin.grant("clerk", "{verbs: [patch], apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval]}")
	admin.as("clerk").Do("PATCH", signingRequests+"/new/approval", approval).Is(403, "not permitted to approve")
	admin.grant("clerk", "{verbs: [approve], apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: ['kubernetes.io/*']}")
	admin.as("clerk").Do("PATCH", signingRequests+"/new/approval", approval).Is(200)
	signed(admin).whoami().Is(201, "newcomer", "team")

	admin.grant("joiner", "{verbs: [create], apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests, certificatesigningrequests/nodeclient]}")
	_, signed = admin.as("joiner").ask("node", "kube-apiserver-client-kubelet", "system:node:a", "system:nodes")
	signed(admin).whoami().Is(201, "system:node:a")
	admin.eventually("the requests are deleted", func() bool {
		admin.clock.Advance(10 * time.Minute)
		return admin.Get(signingRequests).Field("items.#") == "0"
	})
}

func TestCertificatesRenewWhileTheServerRuns(t *testing.T) {
	admin := start(t, cluster.Security{CertificateLife: 6 * time.Second, Hosts: []string{"api.example.com"}})
	trust := must(rest.TLSConfigFor(admin.REST))
	trust.ServerName = "api.example.com"
	admin.eventually("the first certificate has expired", func() bool { return admin.Get("/readyz").Code == 401 })
	must(0, must(tls.Dial("tcp", strings.TrimPrefix(admin.REST.Host, "https://"), trust)).Close())
	admin.with(must(clientcmd.BuildConfigFromFlags("", admin.Dir().Join("kubeconfig")))).Get(core + "secrets").Is(200)
}
