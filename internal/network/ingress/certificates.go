package ingress

import (
	"bytes"
	"crypto/tls"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/proa-run/proa/internal/client"
)

// parsed is a Secret's certificate at one of its versions.
type parsed struct {
	version     string
	certificate *tls.Certificate
}

// certificate returns that of the host which a client asks for, or else one that nobody trusts.
func (c *controller) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	key, _ := forHost(c.table.Load().secrets, hello.ServerName)
	if own, err := c.certificateOf(key); err == nil {
		return own, nil
	}
	return c.untrusted()
}

func (c *controller) certificateOf(key client.Key) (*tls.Certificate, error) {
	secret, exists := client.For[*corev1.Secret](c.env.Client).Get(key)
	if !exists {
		return nil, fmt.Errorf("the Secret %q does not exist", key.Name)
	}
	if known, ok := c.certificates.Load(key); ok && known.(parsed).version == secret.ResourceVersion {
		return known.(parsed).certificate, nil
	}
	text := func(name string) []byte { return bytes.TrimPrefix(secret.Data[name], []byte("\uFEFF")) }
	pair, err := tls.X509KeyPair(text(corev1.TLSCertKey), text(corev1.TLSPrivateKeyKey))
	if err != nil {
		return nil, fmt.Errorf("the Secret %q cannot be used: %w", key.Name, err)
	}
	c.certificates.Store(key, parsed{secret.ResourceVersion, &pair})
	return &pair, nil
}

func selfSigned() (*tls.Certificate, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("no-ingress-has-this-name.invalid", nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	return &pair, err
}
