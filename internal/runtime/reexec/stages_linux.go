package reexec

// Self is the running program, as libcontainer's process finds it inside any root.
const Self = "/proc/self/exe"

// What Self becomes when its first argument is one of these. Both are written in C, so that they
// start at once, have one thread and hold next to no memory.
const (
	// Pause is the first process of a pod whose containers share their processes. It reaps orphans.
	Pause = "proa-pause"
	// Confine installs a seccomp filter, and executes the container's program. Its further arguments
	// are a mask of the capabilities that it was lent, and the command. It receives the filter as
	// one message on descriptor 3, and answers there if it fails.
	Confine = "proa-confine"
	// Hidden starts the name of a variable that is for the program, and must not steer Confine.
	Hidden = "PROA_HIDDEN_"
)
