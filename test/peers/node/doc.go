// Package node tests real nodes and their network through the program, as a user would, in a network namespace
// without a route out. With the tag peers, the scenarios of testdata also run on containerd, on
// upstream's node and under qemu, and programs from Debian run as pods.
//
// PROA_NODE_PROGRAMS names a folder in which proa and actor are already built.
package node
