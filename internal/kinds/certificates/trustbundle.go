package certificates

import (
	"cmp"
	"fmt"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ClusterTrustBundle publishes the root certificates of a signer, or any other set of them.
func ClusterTrustBundle() *kinds.Kind {
	type bundle = *certificatesv1.ClusterTrustBundle
	return kinds.Define(kinds.Names{
		GroupVersion: certificatesv1.SchemeGroupVersion, Kind: "ClusterTrustBundle", Plural: "clustertrustbundles",
	}, kinds.Rules[bundle]{
		Traits:   kinds.Traits{ValidName: check.NameIsPathSegment, UpdateNeedsVersion: true},
		Validate: check.Rule(validateBundle),
		Warn:     check.KindNotActedOn[bundle]("ClusterTrustBundles: no pod mounts one"),
		Fields:   map[string]func(bundle) string{"spec.signerName": func(b bundle) string { return b.Spec.SignerName }},
		Columns: []kinds.Column[bundle]{
			kinds.NameColumn[bundle](),
			kinds.Text("SignerName", "Whose roots these are.", func(b bundle) string { return cmp.Or(b.Spec.SignerName, cell.None) }),
		},
	})
}

func validateBundle(root check.Field, b, old *certificatesv1.ClusterTrustBundle) {
	signer, prefix := root.Child("spec", "signerName"), ""
	if b.Spec.SignerName != "" {
		check.SignerName(signer, b.Spec.SignerName)
		prefix = strings.ReplaceAll(b.Spec.SignerName, "/", ":") + ":"
	}
	if old != nil {
		check.Immutable(signer, b.Spec.SignerName, old.Spec.SignerName)
	}
	if name, ok := strings.CutPrefix(b.Name, prefix); ok {
		check.DNSSubdomain(root.Child("metadata", "name"), name)
	} else {
		root.Child("metadata", "name").Invalid(b.Name, "a bundle of this signer has a name that starts with %q", prefix)
	}
	if at := root.Child("spec", "trustBundle"); check.MaxLength(at, b.Spec.TrustBundle, 1<<20) {
		if err := verifyRoots(b.Spec.TrustBundle); err != nil {
			at.Invalid(field.OmitValueType{}, "%v", err)
		}
	}
}

func verifyRoots(text string) error {
	roots, err := parseCertificatesPEM([]byte(text))
	seen := sets.New[string]()
	for i, root := range roots {
		if !root.IsCA {
			return fmt.Errorf("certificate %d is not that of a certificate authority", i+1)
		}
		if seen.Has(string(root.Raw)) {
			return fmt.Errorf("certificate %d repeats an earlier one", i+1)
		}
		seen.Insert(string(root.Raw))
	}
	return err
}
