//go:build peers

package clients_test

import (
	"testing"

	"github.com/proa-run/proa/internal/cluster"
)

func TestHelm(t *testing.T) {
	for _, serverSide := range []string{"true", "false"} {
		t.Run("server-side="+serverSide, func(t *testing.T) {
			u := newUser(t, cluster.Config{Simulate: 1})
			flags := " --namespace shop --wait --timeout 2m --server-side=" + serverSide
			const image = "kubectl get deployment web --namespace shop -o=jsonpath={.spec.template.spec.containers[0].image}"
			const budgets = "kubectl get poddisruptionbudgets --namespace shop -o name"

			u.mentions("STATUS: deployed", "helm install web testdata/chart --create-namespace"+flags)
			u.prints("web:1", image)
			u.prints("", budgets)

			u.mentions("REVISION: 2", "helm upgrade web testdata/chart --set tag=2,budget=true"+flags)
			u.prints("web:2", image)
			u.prints("poddisruptionbudget.policy/web", budgets)

			u.succeeds("helm rollback web 1" + flags)
			u.prints("web:1", image)
			u.prints("", budgets)
			u.mentions("Rollback to 1", "helm history web --namespace shop")

			u.succeeds("helm uninstall web --namespace shop --wait --timeout 2m --cascade foreground")
			u.prints("", "kubectl get all,secrets,roles,ingresses --namespace shop -o name")
		})
	}
}
