package certificates

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

type podRequest = certificatesv1.PodCertificateRequest

const (
	hour = 60 * 60
	day  = 24 * hour
)

// PodCertificateRequest is a node's request for a certificate that one of its pods mounts.
func PodCertificateRequest() *kinds.Kind {
	signer := func(r *podRequest) string { return r.Spec.SignerName }
	pod := func(r *podRequest) string { return r.Spec.PodName }
	nodeName := func(r *podRequest) string { return string(r.Spec.NodeName) }
	return kinds.Define(kinds.Names{
		GroupVersion: certificatesv1.SchemeGroupVersion, Kind: "PodCertificateRequest", Plural: "podcertificaterequests", Namespaced: true,
	}, kinds.Rules[*podRequest]{
		Traits:   kinds.Traits{UpdateNeedsVersion: true},
		Default:  func(r *podRequest) { check.Default(&r.Spec.MaxExpirationSeconds, day) },
		Validate: check.Rule(validatePodRequest),
		Warn:     check.KindNotActedOn[*podRequest]("PodCertificateRequests: no pod mounts the certificate"),
		Status:   &kinds.Part[*podRequest]{Prepare: check.KeepMetadata[*podRequest], Validate: check.Rule(validatePodRequestStatus)},
		Fields:   map[string]func(*podRequest) string{"spec.signerName": signer, "spec.podName": pod, "spec.nodeName": nodeName},
		Columns: []kinds.Column[*podRequest]{
			kinds.NameColumn[*podRequest](),
			kinds.Text("PodName", "The pod.", pod),
			kinds.Text("ServiceAccountName", "The pod's account.", func(r *podRequest) string { return r.Spec.ServiceAccountName }),
			kinds.Text("NodeName", "The pod's node.", nodeName),
			kinds.Text("SignerName", "Who is asked to sign.", signer),
			kinds.Text("State", "The signer's answer.", func(r *podRequest) string { return cmp.Or(outcome(r), "Pending") }),
			kinds.Text("UnverifiedUserAnnotations", "What the pod tells the signer.", func(r *podRequest) string {
				return labels.FormatLabels(r.Spec.UnverifiedUserAnnotations)
			}),
		},
	})
}

// outcome returns the type of the one condition that a request gets, or "" while it is pending.
func outcome(r *podRequest) string {
	if len(r.Status.Conditions) == 0 {
		return ""
	}
	return r.Status.Conditions[0].Type
}

func validatePodRequest(root check.Field, r, old *podRequest) {
	at, spec := root.Child("spec"), &r.Spec
	if old != nil {
		check.Immutable(at, r.Spec, old.Spec)
		return
	}
	check.SignerName(at.Child("signerName"), spec.SignerName)
	reference := func(kind, name string, uid types.UID) {
		check.DNSSubdomain(at.Child(kind+"Name"), name)
		if check.MaxLength(at.Child(kind+"UID"), uid, 128) && uid == "" {
			at.Child(kind+"UID").Invalid(uid, "cannot be empty")
		}
	}
	reference("pod", spec.PodName, spec.PodUID)
	reference("serviceAccount", spec.ServiceAccountName, spec.ServiceAccountUID)
	reference("node", string(spec.NodeName), spec.NodeUID)

	longest := int32(91 * day)
	if isBuiltInSigner(spec.SignerName) {
		longest = day
	}
	check.Range(at.Child("maxExpirationSeconds"), *spec.MaxExpirationSeconds, hour, longest)

	annotations := at.Child("unverifiedUserAnnotations")
	for key := range spec.UnverifiedUserAnnotations {
		annotations.Add(validation.IsDomainPrefixedKey(annotations.Path(), strings.ToLower(key))...)
	}
	if apivalidation.ValidateAnnotationsSize(spec.UnverifiedUserAnnotations) != nil {
		annotations.TooLong(apivalidation.TotalAnnotationSizeLimitB)
	}
	if stub := at.Child("stubPKCS10Request"); check.Required(stub, len(spec.StubPKCS10Request) > 0) && check.MaxLength(stub, spec.StubPKCS10Request, 10<<10) {
		if err := verifyStub(spec.StubPKCS10Request); err != nil {
			stub.Invalid(field.OmitValueType{}, "%v", err)
		}
	}
}

func verifyStub(der []byte) error {
	stub, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return fmt.Errorf("is no PKCS #10 request: %w", err)
	}
	supported := false
	switch key := stub.PublicKey.(type) {
	case ed25519.PublicKey:
		supported = true
	case *ecdsa.PublicKey:
		supported = key.Params().BitSize >= 256
	case *rsa.PublicKey:
		supported = key.Size()*8 == 3072 || key.Size()*8 == 4096
	}
	if !supported {
		return errors.New("the key must be Ed25519, ECDSA on P-256, P-384 or P-521, or RSA of 3072 or 4096 bits")
	}
	return stub.CheckSignature()
}

func validatePodRequestStatus(root check.Field, r, old *podRequest) {
	const issued = certificatesv1.PodCertificateRequestConditionTypeIssued
	status := root.Child("status")
	if !status.Passes(func() { validateOutcome(status.Child("conditions"), r.Status.Conditions) }) {
		return
	}
	switch {
	case outcome(old) != "":
		check.Immutable(status, r.Status, old.Status)
	case outcome(r) == issued:
		validateIssued(status, r)
	case !check.Same(r.Status, certificatesv1.PodCertificateRequestStatus{Conditions: r.Status.Conditions}):
		status.Invalid(field.OmitValueType{}, "holds a certificate and its times only with the condition %s", issued)
	}
}

func validateOutcome(list check.Field, conditions []metav1.Condition) {
	check.Conditions(list, conditions)
	check.MaxItems(list, conditions, 1)
	for at, c := range check.Items(list, conditions) {
		check.Enum(at.Child("type"), c.Type, certificatesv1.PodCertificateRequestConditionTypeIssued,
			certificatesv1.PodCertificateRequestConditionTypeDenied, certificatesv1.PodCertificateRequestConditionTypeFailed)
		check.Enum(at.Child("status"), c.Status, metav1.ConditionTrue)
	}
}

func validateIssued(status check.Field, r *podRequest) {
	chain := status.Child("certificateChain")
	if !check.MaxLength(chain, r.Status.CertificateChain, 100<<10) {
		return
	}
	leaf, err := verifyChain(r)
	if err != nil {
		chain.Invalid(field.OmitValueType{}, "%v", err)
		return
	}
	within := func(name string, value *metav1.Time, from, to time.Time, rule string) bool {
		ok := check.Required(status.Child(name), value)
		if ok && (value.Time.Before(from) || value.After(to)) {
			status.Child(name).Invalid(value, "%s", rule)
			return false
		}
		return ok
	}
	const skew, margin = 5 * time.Minute, 10 * time.Minute
	if now := time.Now(); within("notBefore", r.Status.NotBefore, leaf.NotBefore, leaf.NotBefore, "must be the time in the certificate") {
		within("notBefore", r.Status.NotBefore, now.Add(-skew), now.Add(skew), "must be within 5 minutes of the server's time")
	}
	within("notAfter", r.Status.NotAfter, leaf.NotAfter, leaf.NotAfter, "must be the time in the certificate")
	within("beginRefreshAt", r.Status.BeginRefreshAt, leaf.NotBefore.Add(margin), leaf.NotAfter.Add(-margin),
		"must be at least 10 minutes after notBefore and before notAfter")
}

// verifyChain returns the issued certificate, if it is the one that was asked for.
func verifyChain(r *podRequest) (*x509.Certificate, error) {
	chain, err := parseCertificatesPEM([]byte(r.Status.CertificateChain))
	if err != nil {
		return nil, err
	}
	leaf := chain[0]
	stub, err := x509.ParseCertificateRequest(r.Spec.StubPKCS10Request)
	if err != nil || !bytes.Equal(leaf.RawSubjectPublicKeyInfo, stub.RawSubjectPublicKeyInfo) {
		return nil, errors.New("the first certificate is not for the key of the request")
	}
	if lifetime := leaf.NotAfter.Sub(leaf.NotBefore).Seconds(); lifetime < hour || lifetime > float64(*r.Spec.MaxExpirationSeconds) {
		return nil, fmt.Errorf("the first certificate lasts %.0f seconds, which is not from one hour to spec.maxExpirationSeconds", lifetime)
	}
	for _, name := range leaf.DNSNames {
		if slices.Contains(strings.Split(name, "."), "") {
			return nil, fmt.Errorf("the first certificate has the DNS name %q, which has an empty label", name)
		}
	}
	for _, address := range leaf.EmailAddresses {
		if _, err := mail.ParseAddress(address); err != nil {
			return nil, fmt.Errorf("the first certificate has the e-mail address %q: %w", address, err)
		}
	}
	return leaf, nil
}
