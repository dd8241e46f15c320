// Package reexec makes the program that imports it fit to start containers.
//
// libcontainer starts each container by executing the running program again with the argument "init". This package
// takes over that case in its own init function. It imports nothing of proa, so that this happens before most of the
// program's packages are initialised. It also makes the program link statically.
package reexec
