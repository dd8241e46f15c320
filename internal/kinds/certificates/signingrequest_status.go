package certificates

import (
	"bytes"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds/check"
)

const (
	approved = certificatesv1.CertificateApproved
	denied   = certificatesv1.CertificateDenied
	failed   = certificatesv1.CertificateFailed
)

// conditionsOf points to the request's conditions by their types.
func conditionsOf(r *signingRequest) map[certificatesv1.RequestConditionType]*certificatesv1.CertificateSigningRequestCondition {
	byType := map[certificatesv1.RequestConditionType]*certificatesv1.CertificateSigningRequestCondition{}
	for i, c := range r.Status.Conditions {
		byType[c.Type] = &r.Status.Conditions[i]
	}
	return byType
}

func prepareApproval(r, old *signingRequest) {
	r.Spec, r.Status.Certificate = old.Spec, old.Status.Certificate
	stampConditions(r, old)
}

// prepareSigning undoes a signer's edits to the approver's decision.
func prepareSigning(r, old *signingRequest) {
	before := conditionsOf(old)
	for kind, c := range conditionsOf(r) {
		if (kind == approved || kind == denied) && before[kind] != nil {
			*c = *before[kind]
		}
	}
	stampConditions(r, old)
}

func stampConditions(r, old *signingRequest) {
	now, before := metav1.Now().Rfc3339Copy(), conditionsOf(old)
	for i := range r.Status.Conditions {
		c := &r.Status.Conditions[i]
		if c.LastUpdateTime.IsZero() {
			c.LastUpdateTime = now
		}
		if !c.LastTransitionTime.IsZero() {
			continue
		}
		c.LastTransitionTime = now
		if was := before[c.Type]; was != nil && was.Status == c.Status {
			c.LastTransitionTime = was.LastTransitionTime
		}
	}
}

func validateRequestConditions(root check.Field, r, old *signingRequest) {
	list, seen := root.Child("status", "conditions"), check.Seen[certificatesv1.RequestConditionType]{}
	for at, c := range check.Items(list, r.Status.Conditions) {
		check.Required(at.Child("type"), c.Type)
		seen.Unique(at.Child("type"), c.Type)
		if isFinal(c.Type) {
			check.RequiredEnum(at.Child("status"), c.Status, corev1.ConditionTrue)
		} else {
			check.RequiredEnum(at.Child("status"), c.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
	}
	if seen[approved] && seen[denied] {
		list.Invalid(field.OmitValueType{}, "a request is Approved or Denied, not both")
	}
	for _, c := range old.Status.Conditions {
		if isFinal(c.Type) && !seen[c.Type] {
			list.Forbidden("the condition %s is final, and cannot be removed", c.Type)
		}
	}
}

func isFinal(kind certificatesv1.RequestConditionType) bool {
	return kind == approved || kind == denied || kind == failed
}

func validateSigning(root check.Field, r, old *signingRequest) {
	validateRequestConditions(root, r, old)
	before, decided := conditionsOf(old), sets.New[certificatesv1.RequestConditionType]()
	for _, c := range r.Status.Conditions {
		if c.Type == approved || c.Type == denied {
			check.Absent(root.Child("status", "conditions"), before[c.Type] == nil || decided.Has(c.Type),
				"only the approval subresource can add the condition "+string(c.Type))
			decided.Insert(c.Type)
		}
	}
	at, certificate := root.Child("status", "certificate"), r.Status.Certificate
	if bytes.Equal(certificate, old.Status.Certificate) {
		return
	}
	check.Absent(at, len(old.Status.Certificate) > 0, "cannot change once it is issued")
	if _, err := parseCertificatesPEM(certificate); err != nil && len(certificate) > 0 {
		at.Invalid(field.OmitValueType{}, "%v", err)
	}
}
