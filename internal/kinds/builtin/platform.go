package builtin

import "github.com/proa-run/proa/internal/kinds"

// platform lists what workloads stand on: nodes, networks, configuration, access and policy.
func platform(_ Ranges) []*kinds.Kind {
	return []*kinds.Kind{}
}
