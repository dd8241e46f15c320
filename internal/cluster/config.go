package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/utils/clock"

	"github.com/proa-run/proa/internal/controller/eventexpiry"
	"github.com/proa-run/proa/internal/crd"
	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/store"
)

// DefaultListen is where a server listens unless told otherwise.
const DefaultListen = "127.0.0.1:6443"

var (
	defaultServiceCIDR = netip.MustParsePrefix("10.96.0.0/16")
	defaultPodCIDR     = netip.MustParsePrefix("10.244.0.0/16")
	nodePorts          = utilnet.PortRange{Base: 30000, Size: 2768}
)

// Config describes a cluster. Only DataDir is required.
type Config struct {
	DataDir string
	// Listen is a host and a port. Port 0 picks a free one.
	Listen string
	// Advertise is where pods and other machines reach the server, if not at the first address that it listens on.
	Advertise netip.Addr
	// IngressHTTPPort and IngressHTTPSPort are where Ingresses are served.
	IngressHTTPPort, IngressHTTPSPort uint16
	// ExtraIPs are further addresses for the server's certificate.
	ExtraIPs []netip.Addr
	// ServiceCIDR and PodCIDR are fixed when the data directory is made.
	ServiceCIDR, PodCIDR netip.Prefix
	// Simulate is the number of simulated nodes.
	Simulate int
	// NodeLabels and NodeTaints are given to each of them.
	NodeLabels map[string]string
	NodeTaints []corev1.Taint
	// Disable names parts, groups of parts and admission plugins to leave out.
	Disable []string
	// Keep names parts that run although their group is disabled.
	Keep []string

	Security Security
	// ConversionCache bounds, in bytes, the custom objects that are kept in other versions. A negative size keeps none.
	ConversionCache int64
	ConversionTTL   time.Duration
	// SchedulerConfig is the path of a KubeSchedulerConfiguration.
	SchedulerConfig string

	EventTTL time.Duration
	// Retention is how long past states of objects are kept.
	Retention time.Duration
	// StoreQuota bounds the JSON of all objects, in bytes.
	StoreQuota int64
	// NodeGracePeriod is how long a node may be silent before it counts as lost.
	NodeGracePeriod time.Duration

	// Clock is the parts' clock, which also stamps objects.
	Clock clock.WithTicker
	Log   *slog.Logger
	// OnSharedChange, for tests, is told if a part changes an object that it shares with the cache.
	OnSharedChange func(error)
}

// Resolve returns the config with its defaults filled in. The ranges of an existing data directory
// are its own.
func (c Config) Resolve() (Config, error) {
	if c.DataDir == "" {
		return c, errors.New("no data directory is named")
	}
	if dir, err := datadir.Inspect(c.DataDir); err == nil {
		if dir.IsAgents() {
			return c, fmt.Errorf("%s belongs to an agent: use `proa agent`, or another --data-dir", dir.Path)
		}
		c.ServiceCIDR, c.PodCIDR = cmp.Or(c.ServiceCIDR, dir.ServiceCIDR), cmp.Or(c.PodCIDR, dir.PodCIDR)
		if c.ServiceCIDR != dir.ServiceCIDR || c.PodCIDR != dir.PodCIDR {
			return c, fmt.Errorf("the cluster in %s was made with the Service range %s and the pod range %s, which cannot change", dir.Path, dir.ServiceCIDR, dir.PodCIDR)
		}
	}
	c.Listen = cmp.Or(c.Listen, DefaultListen)
	c.ServiceCIDR, c.PodCIDR = cmp.Or(c.ServiceCIDR, defaultServiceCIDR), cmp.Or(c.PodCIDR, defaultPodCIDR)
	c.EventTTL, c.Retention = cmp.Or(c.EventTTL, eventexpiry.DefaultTTL), cmp.Or(c.Retention, store.DefaultRetention)
	c.ConversionCache, c.ConversionTTL = cmp.Or(c.ConversionCache, crd.DefaultCacheBytes), cmp.Or(c.ConversionTTL, crd.DefaultCacheTTL)
	c.IngressHTTPPort, c.IngressHTTPSPort = cmp.Or(c.IngressHTTPPort, 80), cmp.Or(c.IngressHTTPSPort, 443)
	c.Clock = cmp.Or[clock.WithTicker](c.Clock, clock.RealClock{})
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return c, c.check()
}

func (c Config) check() error {
	for name, prefix := range map[string]netip.Prefix{"Service": c.ServiceCIDR, "pod": c.PodCIDR} {
		if !prefix.Addr().Is4() || prefix != prefix.Masked() || prefix.Bits() < 8 || prefix.Bits() > 28 {
			return fmt.Errorf("the %s range %s must be an IPv4 network from /8 to /28, given by its first address", name, prefix)
		}
	}
	switch {
	case c.ServiceCIDR.Overlaps(c.PodCIDR):
		return fmt.Errorf("the Service range %s overlaps the pod range %s", c.ServiceCIDR, c.PodCIDR)
	case c.Advertise.IsValid() && (!c.Advertise.Is4() || !c.Advertise.IsGlobalUnicast()):
		return fmt.Errorf("--advertise-address %s must be an IPv4 address that other machines can reach", c.Advertise)
	case c.IngressHTTPPort == c.IngressHTTPSPort:
		return errors.New("the Ingress needs one port for HTTP and another for HTTPS")
	case c.Simulate < 0:
		return fmt.Errorf("cannot simulate %d nodes", c.Simulate)
	case c.EventTTL < 0, c.Retention < 0, c.NodeGracePeriod < 0, c.ConversionTTL < 0:
		return errors.New("no time to live, retention or grace period can be negative")
	case c.StoreQuota != 0 && c.StoreQuota < 1<<20:
		return errors.New("the store's quota must be at least 1 MiB")
	}
	return nil
}
