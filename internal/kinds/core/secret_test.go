package core_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/core"
)

func TestFaultsOfASecretQuoteNoValue(t *testing.T) {
	const value = "☃hunter2"
	kind := core.Secret()
	for _, secretType := range []corev1.SecretType{corev1.SecretTypeDockercfg, corev1.SecretTypeDockerConfigJson, corev1.SecretTypeTLS} {
		old := &corev1.Secret{Immutable: new(true), Data: map[string][]byte{"old": []byte(value)}}
		secret := &corev1.Secret{Type: secretType, StringData: map[string]string{
			"bad key": value, corev1.DockerConfigKey: value, corev1.DockerConfigJsonKey: `"` + value + `"`,
			corev1.TLSCertKey: "-----BEGIN " + value + "-----\n-----END " + value + "-----\n", corev1.TLSPrivateKeyKey: value,
		}}
		kind.Default(secret)
		errs := kind.Validate(secret, old)
		said := fmt.Sprint(errs, kind.Warn(secret, old))
		if len(errs) < 4 || strings.Contains(said, "hunter2") || strings.Contains(said, "☃") ||
			strings.Contains(said, base64.StdEncoding.EncodeToString([]byte(value))) {
			t.Errorf("%s: %s", secretType, said)
		}
	}
}
