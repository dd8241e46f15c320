package builtin

import "github.com/proa-run/proa/internal/kinds"

// workloads lists pods, what makes pods, and what stores their data.
func workloads() []*kinds.Kind {
	return []*kinds.Kind{}
}
