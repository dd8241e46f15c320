package certificates

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
)

// verifyRequestPEM checks that text starts with a certificate request that its own key signed.
func verifyRequestPEM(text []byte) error {
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return errors.New("holds no PEM block of the type CERTIFICATE REQUEST")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	return request.CheckSignature()
}

// parseCertificatesPEM reads one or more certificates. Text between the blocks is ignored.
func parseCertificatesPEM(text []byte) ([]*x509.Certificate, error) {
	var all []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" || len(block.Headers) > 0 {
			return nil, fmt.Errorf("PEM block %d must be of the type CERTIFICATE, without headers", len(all)+1)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d: %w", len(all)+1, err)
		}
		all = append(all, certificate)
	}
	if len(all) == 0 {
		return nil, errors.New("holds no PEM block of the type CERTIFICATE")
	}
	return all, nil
}

// ParseRequest reads the request of a CertificateSigningRequest that has passed validation.
func ParseRequest(text []byte) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("it holds no PEM block")
	}
	return x509.ParseCertificateRequest(block.Bytes)
}
