package doctor

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/fleet"
	"github.com/proa-run/proa/internal/kubeconfig"
)

// soon leaves the time to act. Whatever renews itself has done so long before.
const soon = 30 * 24 * time.Hour

func (v *visit) certificates() {
	switch {
	case v.dir == nil:
		v.note(Skipped, "", "there are none yet")
	case v.dir.IsAgents():
		var identity fleet.Identity
		text, err := os.ReadFile(v.dir.Join(datadir.Node, datadir.Identity))
		if err == nil {
			err = json.Unmarshal(text, &identity)
		}
		v.certificate("the node's certificate", identity.Certificate, err, "A running agent renews it. Once it has expired, start the agent with a new --token.")
	default:
		config, err := kubeconfig.Load(v.dir.Join(datadir.Kubeconfig))
		if err != nil {
			v.certificate("the kubeconfig", nil, err, "A start of the server writes it anew.")
			return
		}
		for _, c := range config.Clusters {
			v.certificate("the cluster's authority", c.CertificateAuthorityData, nil, "It cannot be replaced in place: move the workloads to a new cluster.")
		}
		for _, user := range config.AuthInfos {
			v.certificate("the administrator's certificate", user.ClientCertificateData, nil, "A start of the server renews it. Then renew your copy with `proa kubeconfig --merge`.")
		}
	}
}

func (v *visit) certificate(name string, text []byte, err error, remedy string) {
	var chain []*x509.Certificate
	if err == nil {
		chain, err = certutil.ParseCertsPEM(text)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		v.note(Skipped, "Run this with sudo.", "%s cannot be read: %v", name, err)
	case err != nil:
		v.note(Failed, remedy, "%s cannot be read: %v", name, err)
	case v.now.Before(chain[0].NotBefore):
		v.note(Failed, "Set this machine's clock.", "%s is valid only from %s", name, chain[0].NotBefore.Format(time.DateTime))
	case v.now.After(chain[0].NotAfter):
		v.note(Failed, remedy, "%s expired on %s", name, chain[0].NotAfter.Format(time.DateOnly))
	case v.now.Add(soon).After(chain[0].NotAfter):
		v.note(Warning, remedy, "%s expires on %s", name, chain[0].NotAfter.Format(time.DateOnly))
	default:
		v.ok("%s is valid until %s", name, chain[0].NotAfter.Format(time.DateOnly))
	}
}
