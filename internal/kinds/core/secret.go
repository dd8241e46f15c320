package core

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// Secret holds confidential data. No error or warning about one quotes any of its values.
func Secret() *kinds.Kind {
	secretType := func(s *corev1.Secret) string { return string(s.Type) }
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Secret", Plural: "secrets", Namespaced: true,
	}, kinds.Rules[*corev1.Secret]{
		Default:  defaultSecret,
		Validate: check.Rule(validateSecret),
		Warn:     secretWarnings,
		Fields:   map[string]func(*corev1.Secret) string{"type": secretType},
		Columns: cell.Named(
			kinds.Text("Type", "What the data is for.", secretType),
			cell.CountAsString("Data", "The number of keys.", func(s *corev1.Secret) int { return len(s.Data) }),
		),
	})
}

func defaultSecret(s *corev1.Secret) {
	s.Type = cmp.Or(s.Type, corev1.SecretTypeOpaque)
	if s.Data == nil && len(s.StringData) > 0 {
		s.Data = make(map[string][]byte, len(s.StringData))
	}
	for key, value := range s.StringData {
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
}

func validateSecret(root check.Field, s, old *corev1.Secret) {
	data := root.Child("data")
	if validateDataKeys(data, s.Data) > corev1.MaxSecretSize {
		data.TooLong(corev1.MaxSecretSize)
	}
	validateSecretType(root, s)
	if old == nil {
		return
	}
	check.Immutable(root.Child("type"), s.Type, old.Type)
	if ptr.Deref(old.Immutable, false) {
		validateSealed(root.Child("immutable"), ptr.Deref(s.Immutable, false))
		validateSealed(data, maps.EqualFunc(s.Data, old.Data, bytes.Equal))
	}
}

// validateSecretType checks that a Secret holds what its type promises.
func validateSecretType(root check.Field, s *corev1.Secret) {
	has := func(key string) bool { _, ok := s.Data[key]; return ok }
	need := func(key string, present bool) bool {
		if !present {
			root.Child("data").Key(key).Required("a Secret of type %s needs this key", s.Type)
		}
		return present
	}
	needJSON := func(key string) {
		// The decoder's error would quote the value.
		if need(key, has(key)) && json.Unmarshal(s.Data[key], &map[string]any{}) != nil {
			root.Child("data").Key(key).Invalid(field.OmitValueType{}, "must hold a JSON object")
		}
	}
	switch s.Type {
	case corev1.SecretTypeServiceAccountToken:
		check.Required(root.Child("metadata", "annotations").Key(corev1.ServiceAccountNameKey), s.Annotations[corev1.ServiceAccountNameKey])
	case corev1.SecretTypeDockercfg:
		needJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		needJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		either := has(corev1.BasicAuthUsernameKey) || has(corev1.BasicAuthPasswordKey)
		need(corev1.BasicAuthUsernameKey, either)
		need(corev1.BasicAuthPasswordKey, either)
	case corev1.SecretTypeSSHAuth:
		need(corev1.SSHAuthPrivateKey, len(s.Data[corev1.SSHAuthPrivateKey]) > 0)
	case corev1.SecretTypeTLS:
		need(corev1.TLSCertKey, has(corev1.TLSCertKey))
		need(corev1.TLSPrivateKeyKey, has(corev1.TLSPrivateKeyKey))
	}
}

func secretWarnings(s, _ *corev1.Secret) []string {
	if s.Type != corev1.SecretTypeTLS {
		return nil
	}
	if _, err := tls.X509KeyPair(s.Data[corev1.TLSCertKey], s.Data[corev1.TLSPrivateKeyKey]); err != nil {
		return []string{"tls.crt and tls.key are not a PEM certificate and its private key"}
	}
	return nil
}
