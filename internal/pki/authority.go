package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/netip"
	"time"
)

const (
	authorityLife   = 10 * certificateLife
	certificateLife = 365 * 24 * time.Hour
	// backdating lets a client whose clock is behind accept a new certificate.
	backdating = time.Hour
)

// Authority is a certificate authority.
type Authority struct {
	// PEM is its certificate.
	PEM  []byte
	pair tls.Certificate
}

// Pair is a certificate and its key, in PEM.
type Pair struct{ Certificate, Key []byte }

func newAuthority() ([]byte, error) {
	pair, err := issue(nil, authorityLife, &x509.Certificate{
		Subject: pkix.Name{CommonName: "proa"}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	})
	return append(pair.Certificate, pair.Key...), err
}

func parseAuthority(text []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return nil, err
	}
	return &Authority{PEM: certificatePEM(pair.Leaf.Raw), pair: pair}, nil
}

// Pool returns a pool that trusts only this authority.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.pair.Leaf)
	return pool
}

// IssueClient returns credentials for a user.
func (a *Authority) IssueClient(user string, groups ...string) (Pair, error) {
	return issue(a, certificateLife, &x509.Certificate{
		Subject:  pkix.Name{CommonName: user, Organization: groups},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// IssueServer returns a certificate for some host names and addresses.
func (a *Authority) IssueServer(hosts ...string) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "proa server"},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if addr, err := netip.ParseAddr(host); err == nil {
			template.IPAddresses = append(template.IPAddresses, addr.AsSlice())
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	pair, err := issue(a, certificateLife, template)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(pair.Certificate, pair.Key)
}

// issue makes a key and its certificate, which signs itself if there is no authority.
func issue(by *Authority, life time.Duration, template *x509.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-backdating), time.Now().Add(life)
	parent, signer := template, any(key)
	if by != nil {
		parent, signer = by.pair.Leaf, by.pair.PrivateKey
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return Pair{}, err
	}
	encodedKey, err := x509.MarshalECPrivateKey(key)
	return Pair{certificatePEM(certificate), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encodedKey})}, err
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
