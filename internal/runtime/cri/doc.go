// Package cri serves Kubernetes' Container Runtime Interface with runc's libcontainer.
//
// The process that holds a Runtime is the parent of every container: it copies their output and collects their exit
// codes. Bind mounts pin a sandbox's namespaces, so only a pod that shares its processes has one of its own.
// The directory holds:
//
//	sandboxes/ID/     status.json, the pinned namespaces, /dev/shm and the files for /etc
//	containers/ID/    status.json and the overlay root
//	state/ID/         libcontainer's own state, while the container runs
//
// Containers do not outlive their Runtime in any useful way, so New ends whatever an earlier one left.
package cri
