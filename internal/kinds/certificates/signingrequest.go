// Package certificates holds the kinds of the certificates.k8s.io group.
package certificates

import (
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

type signingRequest = certificatesv1.CertificateSigningRequest

// CertificateSigningRequest asks a signer for a certificate. Approving and signing are separate
// subresources, so that each can be permitted without the other.
func CertificateSigningRequest() *kinds.Kind {
	signer := func(r *signingRequest) string { return r.Spec.SignerName }
	return kinds.Define(kinds.Names{
		GroupVersion: certificatesv1.SchemeGroupVersion, Kind: "CertificateSigningRequest", Plural: "certificatesigningrequests", ShortNames: []string{"csr"},
	}, kinds.Rules[*signingRequest]{
		Traits:    kinds.Traits{ValidName: check.NameIsPathSegment},
		Requester: recordRequester,
		Prepare: func(r, old *signingRequest) {
			if old != nil {
				r.Spec = old.Spec
			}
		},
		Validate: check.Rule(validateSigningRequest),
		Status:   &kinds.Part[*signingRequest]{Prepare: prepareSigning, Validate: check.Rule(validateSigning)},
		Parts: []kinds.Part[*signingRequest]{{
			Name: "approval", Covers: []string{"status.conditions"},
			Prepare: prepareApproval, Validate: check.Rule(validateRequestConditions),
		}},
		Fields: map[string]func(*signingRequest) string{"spec.signerName": signer},
		Columns: append(cell.Named[*signingRequest](),
			kinds.Text("SignerName", "Who is asked to sign.", signer),
			kinds.Text("Requestor", "Who asked.", func(r *signingRequest) string { return r.Spec.Username }),
			kinds.Text("RequestedDuration", "How long the certificate should last.", durationCell),
			kinds.Text("Condition", "How far the request has come.", conditionCell),
		),
	})
}

// recordRequester overwrites whatever the request says of its author, as approvers rely on it.
func recordRequester(r *signingRequest, user authenticationv1.UserInfo) {
	r.Spec.Username, r.Spec.UID, r.Spec.Groups = user.Username, user.UID, user.Groups
	r.Spec.Extra = make(map[string]certificatesv1.ExtraValue, len(user.Extra))
	for key, values := range user.Extra {
		r.Spec.Extra[key] = certificatesv1.ExtraValue(values)
	}
}

func validateSigningRequest(root check.Field, r, old *signingRequest) {
	if old != nil {
		return // The spec is the one that was checked on creation.
	}
	spec := root.Child("spec")
	if err := verifyRequestPEM(r.Spec.Request); err != nil {
		spec.Child("request").Invalid(field.OmitValueType{}, "%v", err)
	}
	check.NotEmpty(spec.Child("usages"), r.Spec.Usages)
	seen := check.Seen[certificatesv1.KeyUsage]{}
	for at, usage := range check.Items(spec.Child("usages"), r.Spec.Usages) {
		check.Enum(at, usage, "any", "cert sign", "client auth", "code signing", "content commitment", "crl sign", "data encipherment",
			"decipher only", "digital signature", "email protection", "encipher only", "ipsec end system", "ipsec tunnel", "ipsec user",
			"key agreement", "key encipherment", "microsoft sgc", "netscape sgc", "ocsp signing", "s/mime", "server auth", "signing", "timestamping")
		seen.Unique(at, usage)
	}
	if check.SignerName(spec.Child("signerName"), r.Spec.SignerName) && r.Spec.SignerName == "kubernetes.io/legacy-unknown" {
		spec.Child("signerName").Invalid(r.Spec.SignerName, "this signer has been retired")
	}
	if seconds := r.Spec.ExpirationSeconds; seconds != nil {
		check.AtLeast(spec.Child("expirationSeconds"), *seconds, 600)
	}
}

func isBuiltInSigner(name string) bool {
	domain, _, _ := strings.Cut(name, "/")
	return strings.HasSuffix("."+domain, ".kubernetes.io")
}

func durationCell(r *signingRequest) string {
	if r.Spec.ExpirationSeconds == nil {
		return cell.None
	}
	return duration.HumanDuration(time.Duration(*r.Spec.ExpirationSeconds) * time.Second)
}

func conditionCell(r *signingRequest) string {
	has, state := conditionsOf(r), "Pending"
	if has[denied] != nil {
		state = "Denied"
	} else if has[approved] != nil {
		state = "Approved"
	}
	if has[failed] != nil {
		state += ",Failed"
	}
	if len(r.Status.Certificate) > 0 {
		state += ",Issued"
	}
	return state
}
