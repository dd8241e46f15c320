package pki

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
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
	PEM []byte
	// Life is how long the certificates that it issues last.
	Life time.Duration
	pair tls.Certificate
}

// Pair is a certificate and its key, in PEM.
type Pair struct{ Certificate, Key []byte }

func newAuthority(name string, from time.Time) ([]byte, error) {
	pair, err := issue(nil, authorityLife, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: from, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	})
	return append(pair.Certificate, pair.Key...), err
}

func parseAuthority(text []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return nil, err
	}
	return &Authority{PEM: certificatePEM(pair.Leaf.Raw), Life: certificateLife, pair: pair}, nil
}

// Pin returns the digest of its certificate, by which a token names it.
func (a *Authority) Pin() string { return fmt.Sprintf("%x", sha256.Sum256(a.pair.Leaf.Raw)) }

// Pool returns a pool that trusts only this authority.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.pair.Leaf)
	return pool
}

// IssueClient returns credentials for a user.
func (a *Authority) IssueClient(user string, groups ...string) (Pair, error) {
	return issue(a, a.Life, &x509.Certificate{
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
	pair, err := issue(a, a.Life, template)
	if err != nil {
		return tls.Certificate{}, err
	}
	// The chain includes the authority, for agents, which know only its digest.
	return tls.X509KeyPair(append(pair.Certificate, a.PEM...), pair.Key)
}

// Sign answers a request with a client's or a server's certificate, for at most life if that is not 0.
func (a *Authority) Sign(request *x509.CertificateRequest, forServer bool, life time.Duration) ([]byte, error) {
	template := &x509.Certificate{
		RawSubject: request.RawSubject, DNSNames: request.DNSNames, IPAddresses: request.IPAddresses, EmailAddresses: request.EmailAddresses, URIs: request.URIs,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-5 * time.Minute), NotAfter: time.Now().Add(min(cmp.Or(life, a.Life), a.Life)),
	}
	if forServer {
		template.ExtKeyUsage[0] = x509.ExtKeyUsageServerAuth
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, request.PublicKey, a.pair.PrivateKey)
	if err != nil {
		return nil, err
	}
	return certificatePEM(certificate), nil
}

// issue makes a key and its certificate, which signs itself if there is no authority.
func issue(by *Authority, life time.Duration, template *x509.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore, template.NotAfter = cmp.Or(template.NotBefore, time.Now().Add(-backdating)), time.Now().Add(life)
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
