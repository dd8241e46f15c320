// Package api tests the API as its clients see it. Tests whose names begin with TestAsUpstream
// hold on upstream too: name its kubeconfig in PROA_TEST_KUBECONFIG to run them there.
package api
