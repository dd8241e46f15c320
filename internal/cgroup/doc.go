// Package cgroup owns a cluster's subtree of control groups, on cgroup v1 and v2:
//
//	/proa-CLUSTER/runtime               the runtime's own process
//	/proa-CLUSTER/pods                  all pods, with their common limit
//	/proa-CLUSTER/pods/POD/CONTAINER    a container
package cgroup
