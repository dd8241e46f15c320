package operator

import (
	"testing"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/isolate"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	isolate.Main(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var shop = metav1.ObjectMeta{Namespace: "default", Name: "shop"}

// user reads past the operator's cache.
type user struct {
	*testing.T
	client.Client
}

// operate runs the operator until the test ends.
func operate(t *testing.T, cluster *rest.Config, hooks webhook.Options) user {
	m := must(manager.New(cluster, manager.Options{
		Scheme: Scheme(), WebhookServer: webhook.NewServer(hooks), Metrics: metrics.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
		LeaderElection: true, LeaderElectionID: "sites", LeaderElectionNamespace: "default", RetryPeriod: new(time.Second),
	}))
	must(0, Setup(m))
	stopped := make(chan error)
	go func() { stopped <- m.Start(t.Context()) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	clustertest.Eventually(t, "the webhooks are served", func() bool { return m.GetWebhookServer().StartedChecker()(nil) == nil })
	return user{t, must(client.New(cluster, client.Options{Scheme: Scheme()}))}
}

// sees reads the object named shop until a condition holds.
func (u user) sees(what string, obj client.Object, cond func() bool) {
	u.Helper()
	clustertest.Eventually(u, what, func() bool {
		return u.Get(u.Context(), client.ObjectKey{Namespace: shop.Namespace, Name: shop.Name}, obj) == nil && cond()
	})
}

func (u user) misses(what string, obj client.Object) {
	u.Helper()
	clustertest.Eventually(u, what, func() bool { return apierrors.IsNotFound(u.Get(u.Context(), client.ObjectKeyFromObject(obj), obj)) })
}
