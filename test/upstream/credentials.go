package upstream

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// Files in a cluster's directory. The one key serves TLS and signs ServiceAccount tokens.
const (
	certFile       = "tls.crt"
	keyFile        = "tls.key"
	tokenFile      = "tokens.csv"
	kubeconfigFile = "kubeconfig"
)

// writeCredentials writes a self-signed certificate, an admin's token, and a kubeconfig with both.
func writeCredentials(dir, address string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(1, 0, 0),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	certPEM, token := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), rand.Text()
	kubeconfig := clientcmdapi.Config{
		CurrentContext: "upstream",
		Clusters:       map[string]*clientcmdapi.Cluster{"upstream": {Server: "https://" + address, CertificateAuthorityData: certPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"upstream": {Cluster: "upstream", AuthInfo: "admin"}},
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, certFile), certPEM, 0o600),
		os.WriteFile(filepath.Join(dir, keyFile), keyPEM, 0o600),
		os.WriteFile(filepath.Join(dir, tokenFile), []byte(token+",admin,admin,system:masters\n"), 0o600),
		clientcmd.WriteToFile(kubeconfig, filepath.Join(dir, kubeconfigFile)),
	)
}
