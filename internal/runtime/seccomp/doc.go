// Package seccomp compiles a container's seccomp profile into a filter for the kernel, without libseccomp.
package seccomp
