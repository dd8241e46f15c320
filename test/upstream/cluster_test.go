//go:build peers

package upstream

import (
	"strings"
	"testing"

	"k8s.io/client-go/discovery"
)

func TestStartAttachAndStop(t *testing.T) {
	api, err := Start(t.Context(), t.TempDir(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer api.Stop()
	client := discovery.NewDiscoveryClientForConfigOrDie(api.RESTConfig())
	if version, err := client.ServerVersion(); err != nil || !strings.HasPrefix(version.GitVersion, "v"+Version) {
		t.Fatalf("version %v, error %v", version, err)
	}
	attached, err := Attach(t.Context(), t.TempDir(), api.Kubeconfig, Options{ControllerManager: true, Scheduler: true})
	if err != nil {
		t.Fatal(err)
	}
	attached.Stop()
	api.Stop()
	if _, err := client.ServerVersion(); err == nil {
		t.Error("the API server answers after Stop")
	}
}
