package certificates_test

import (
	"bytes"
	"crypto/ed25519"
	cryptorand "crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	typedcertificatesv1 "k8s.io/client-go/kubernetes/typed/certificates/v1"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/kinds/certificates"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func requestDER(key ed25519.PrivateKey) []byte {
	return must(x509.CreateCertificateRequest(cryptorand.Reader, &x509.CertificateRequest{}, key))
}

func certificatePEM(key ed25519.PrivateKey, template x509.Certificate) []byte {
	der := must(x509.CreateCertificate(cryptorand.Reader, &template, &template, key.Public(), key))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func TestSigningRequestFromCreationToIssue(t *testing.T) {
	type request = certificatesv1.CertificateSigningRequest
	c := clustertest.Start(t, cluster.Config{Disable: []string{"controllers", "scheduler", "nodes"}})
	api, ctx, key := typedcertificatesv1.NewForConfigOrDie(c.RESTConfig()).CertificateSigningRequests(), t.Context(), newKey()
	current := must(api.Create(ctx, &request{ObjectMeta: metav1.ObjectMeta{Name: "client"}, Spec: certificatesv1.CertificateSigningRequestSpec{
		Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: requestDER(key)}),
		SignerName: "example.com/ca", Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
		Username: "forged", Groups: []string{"forged"}, Extra: map[string]certificatesv1.ExtraValue{"forged": {"yes"}},
	}}, metav1.CreateOptions{}))
	if spec := current.Spec; spec.Username == "forged" || !slices.Contains(spec.Groups, "system:masters") || spec.Extra["forged"] != nil {
		t.Errorf("the requester is %s in %v with %v", spec.Username, spec.Groups, spec.Extra)
	}

	approval := func(r *request) (*request, error) { return api.UpdateApproval(ctx, r.Name, r, metav1.UpdateOptions{}) }
	status := func(r *request) (*request, error) { return api.UpdateStatus(ctx, r, metav1.UpdateOptions{}) }
	add := func(kind certificatesv1.RequestConditionType) func(*request) {
		return func(r *request) {
			r.Status.Conditions = append(r.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{Type: kind, Status: corev1.ConditionTrue})
		}
	}
	issue := func(certificate []byte) func(*request) {
		return func(r *request) { r.Status.Certificate = certificate }
	}
	issued := certificatePEM(key, x509.Certificate{})
	for _, step := range []struct {
		name     string
		through  func(*request) (*request, error)
		change   func(*request)
		accepted bool
	}{
		{"the signer approves", status, add(certificatesv1.CertificateApproved), false},
		{"the approver approves", approval, add(certificatesv1.CertificateApproved), true},
		{"and denies", approval, add(certificatesv1.CertificateDenied), false},
		{"and takes it back", approval, func(r *request) { r.Status.Conditions = nil }, false},
		{"and issues, in vain", approval, issue([]byte("forged")), true},
		{"the signer edits the approval, in vain", status, func(r *request) { r.Status.Conditions[0].Reason = "Forged" }, true},
		{"and issues nonsense", status, issue([]byte("nonsense")), false},
		{"and issues", status, issue(issued), true},
		{"and issues again", status, issue(certificatePEM(newKey(), x509.Certificate{})), false},
	} {
		proposed := current.DeepCopy()
		step.change(proposed)
		stored, err := step.through(proposed)
		if step.accepted && err != nil || !step.accepted && !apierrors.IsInvalid(err) {
			t.Fatalf("%s: %v", step.name, err)
		}
		if step.accepted {
			current = stored
		}
	}
	if got := current.Status; !bytes.Equal(got.Certificate, issued) || got.Conditions[0].Reason != "" || got.Conditions[0].LastTransitionTime.IsZero() {
		t.Errorf("the status is %+v", got)
	}
}

func faultyFields(errs field.ErrorList) string {
	var paths []string
	for _, err := range errs {
		paths = append(paths, err.Field)
	}
	return strings.Join(paths, " ")
}

func TestTrustBundle(t *testing.T) {
	root := string(certificatePEM(newKey(), x509.Certificate{IsCA: true, BasicConstraintsValid: true}))
	for _, c := range []struct{ name, signer, roots, want string }{
		{"plain", "", root, ""},
		{"example.com:ca:v1", "example.com/ca", root, ""},
		{"plain", "example.com/ca", root, "metadata.name"},
		{"example.com:ca:v1", "", root, "metadata.name"},
		{"empty", "", "", "spec.trustBundle"},
		{"twice", "", root + root, "spec.trustBundle"},
		{"leaf", "", string(certificatePEM(newKey(), x509.Certificate{})), "spec.trustBundle"},
	} {
		bundle := &certificatesv1.ClusterTrustBundle{ObjectMeta: metav1.ObjectMeta{Name: c.name},
			Spec: certificatesv1.ClusterTrustBundleSpec{SignerName: c.signer, TrustBundle: c.roots}}
		if errs := certificates.ClusterTrustBundle().Validate(bundle, nil); faultyFields(errs) != c.want {
			t.Errorf("%s of %q: got %v, want faults at %q", c.name, c.signer, errs, c.want)
		}
	}
}

func TestPodCertificateMustBeTheOneAskedFor(t *testing.T) {
	kind, key, now := certificates.PodCertificateRequest(), newKey(), time.Now().Truncate(time.Second)
	pending := &certificatesv1.PodCertificateRequest{Spec: certificatesv1.PodCertificateRequestSpec{
		SignerName: "example.com/ca", PodName: "web", PodUID: "1", ServiceAccountName: "default", ServiceAccountUID: "2",
		NodeName: "node", NodeUID: "3", StubPKCS10Request: requestDER(key),
	}}
	kind.Default(pending)
	if errs := kind.Validate(pending, nil); len(errs) > 0 {
		t.Fatal(errs)
	}
	answer := func(outcome string, key ed25519.PrivateKey, from time.Time, lifetime time.Duration) *certificatesv1.PodCertificateRequest {
		r := pending.DeepCopy()
		r.Status = certificatesv1.PodCertificateRequestStatus{
			Conditions:       []metav1.Condition{{Type: outcome, Status: metav1.ConditionTrue, Reason: "Done", LastTransitionTime: metav1.NewTime(now)}},
			CertificateChain: string(certificatePEM(key, x509.Certificate{NotBefore: from, NotAfter: from.Add(lifetime)})),
			NotBefore:        &metav1.Time{Time: from}, BeginRefreshAt: &metav1.Time{Time: from.Add(lifetime / 2)}, NotAfter: &metav1.Time{Time: from.Add(lifetime)},
		}
		return r
	}
	good := answer("Issued", key, now, time.Hour)
	for name, c := range map[string]struct {
		r, old *certificatesv1.PodCertificateRequest
		want   string
	}{
		"as asked":      {good, pending, ""},
		"another key":   {answer("Issued", newKey(), now, time.Hour), pending, "status.certificateChain"},
		"too long":      {answer("Issued", key, now, 25*time.Hour), pending, "status.certificateChain"},
		"backdated":     {answer("Issued", key, now.Add(-time.Hour), 2*time.Hour), pending, "status.notBefore"},
		"yet denied":    {answer("Denied", key, now, time.Hour), pending, "status"},
		"a second time": {answer("Issued", key, now, 2*time.Hour), good, "status"},
	} {
		if errs := kind.Status.Validate(c.r, c.old); faultyFields(errs) != c.want {
			t.Errorf("%s: got %v, want faults at %q", name, errs, c.want)
		}
	}
}
