//go:build cgo

// The stages that stages_linux.go describes. They take over before Go's runtime starts.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { channel = 3 };
static const char hidden[] = "PROA_HIDDEN_";

static void pause_pod(void) {
	sigset_t children;
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	prctl(PR_SET_NAME, "pause");
	for (;;)
		if (waitpid(-1, NULL, WNOHANG) <= 0)
			sigwaitinfo(&children, NULL);
}

static void fail(const char *what) {
	dprintf(channel, "%d %s", errno, what);
	_exit(127);
}

// give_back makes sure that no lent capability outlasts execve. They stay in effect until then.
static void give_back(unsigned long long lent) {
	for (int cap = 0; cap < 64; cap++)
		if ((lent >> cap & 1) && prctl(PR_CAPBSET_DROP, cap, 0, 0, 0) < 0)
			fail("drop a capability");
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct sets[2];
	if (syscall(SYS_capget, &header, sets) < 0)
		fail("read the capabilities");
	sets[0].inheritable = sets[1].inheritable = 0; // which also empties the ambient set
	if (syscall(SYS_capset, &header, sets) < 0)
		fail("drop the inheritable capabilities");
}

static void confine(const char *lent, char **command, char **env) {
	struct sock_filter filter[BPF_MAXINSNS];
	ssize_t size = read(channel, filter, sizeof filter);
	if (size <= 0 || fcntl(channel, F_SETFD, FD_CLOEXEC) < 0)
		fail("read the seccomp filter");
	for (char **variable = env; *variable != NULL; variable++)
		if (strncmp(*variable, hidden, sizeof hidden - 1) == 0)
			*variable += sizeof hidden - 1;
	environ = env;
	give_back(strtoull(lent, NULL, 10));
	struct sock_fprog program = {size / sizeof filter[0], filter};
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) < 0)
		fail("install the seccomp filter");
	execvp(command[0], command);
	fail("exec");
}

__attribute__((constructor(101))) static void stage(int argc, char **argv, char **env) {
	if (argc < 2 || strcmp(argv[0], "/proc/self/exe") != 0)
		return;
	if (strcmp(argv[1], "proa-pause") == 0)
		pause_pod();
	if (strcmp(argv[1], "proa-confine") == 0 && argc > 3)
		confine(argv[2], argv + 3, env);
}
