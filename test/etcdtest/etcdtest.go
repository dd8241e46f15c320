// Package etcdtest runs an external etcd for a test: on loopback, and only for clients with a certificate.
package etcdtest

import (
	"cmp"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"k8s.io/client-go/util/keyutil"

	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/pki"
	"github.com/proa-run/proa/internal/store/etcd"
	"github.com/proa-run/proa/test/upstream/daemon"
)

// Start starts an etcd program or, if that is "", one inside the test.
func Start(t testing.TB, program string) etcd.Endpoints {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	check(issue(dir))
	addresses, err := daemon.FreeAddresses(2)
	check(err)
	clients, peers := url.URL{Scheme: "https", Host: addresses[0]}, url.URL{Scheme: "http", Host: addresses[1]}
	e := etcd.Endpoints{URLs: []string{clients.String()}, CAFile: dir + "/ca.crt", CertificateFile: dir + "/client.crt", KeyFile: dir + "/client.key"}
	if program != "" {
		d, err := daemon.Start(dir, program, "--data-dir", dir+"/data", "--listen-client-urls", clients.String(), "--advertise-client-urls", clients.String(),
			"--listen-peer-urls", peers.String(), "--cert-file", dir+"/server.crt", "--key-file", dir+"/server.key", "--trusted-ca-file", e.CAFile, "--client-cert-auth",
			"--max-request-bytes", fmt.Sprint(etcd.MaxRequestBytes))
		check(err)
		t.Cleanup(d.Kill)
		return e
	}
	config := embed.NewConfig()
	config.Dir, config.ListenClientUrls, config.AdvertiseClientUrls, config.ListenPeerUrls = dir+"/data", []url.URL{clients}, []url.URL{clients}, nil
	config.ClientTLSInfo = transport.TLSInfo{CertFile: dir + "/server.crt", KeyFile: dir + "/server.key", TrustedCAFile: e.CAFile, ClientCertAuth: true}
	config.ZapLoggerBuilder, config.EnableGRPCGateway = embed.NewZapLoggerBuilder(zap.NewNop()), false
	server, err := embed.StartEtcd(config)
	check(err)
	t.Cleanup(server.Close)
	<-server.Server.ReadyNotify()
	return e
}

func issue(dir string) error {
	keys, err := pki.Load(&datadir.Dir{Path: dir, Marker: datadir.Marker{Format: datadir.Format}}, "")
	if err != nil {
		return err
	}
	client, err := keys.CA.IssueClient("proa")
	server, unissued := keys.CA.IssueServer("127.0.0.1")
	if err := cmp.Or(err, unissued); err != nil {
		return err
	}
	serverKey, err := keyutil.MarshalPrivateKeyToPEM(server.PrivateKey)
	for name, text := range map[string][]byte{
		"ca.crt": keys.CA.PEM, "client.crt": client.Certificate, "client.key": client.Key,
		"server.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Leaf.Raw}), "server.key": serverKey,
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	return err
}
