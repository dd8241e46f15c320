//go:build !race

// Stand-ins for the functions of the C library that cannot work in a static program. Users and groups come from
// /etc/passwd and /etc/group alone, as they do in a Go program built without cgo.

#define _GNU_SOURCE
#include <errno.h>
#include <grp.h>
#include <netdb.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

// A static program loads no plugins.
void *__wrap_dlopen(const char *file, int mode) { return NULL; }

// Go's own resolver looks up hosts.
int __wrap_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints, struct addrinfo **res) {
	return EAI_FAIL;
}

// find_user looks for name or, where that is NULL, for uid.
static int find_user(const char *name, uid_t uid, struct passwd *pw, char *buf, size_t size, struct passwd **found) {
	*found = NULL;
	FILE *f = fopen("/etc/passwd", "re");
	if (f == NULL)
		return errno == ENOENT ? 0 : errno;
	int err;
	while ((err = fgetpwent_r(f, pw, buf, size, found)) == 0)
		if (name != NULL ? strcmp(pw->pw_name, name) == 0 : pw->pw_uid == uid)
			break;
	fclose(f);
	return err == ENOENT ? 0 : err;
}

// find_group looks for name or, where that is NULL, for gid.
static int find_group(const char *name, gid_t gid, struct group *gr, char *buf, size_t size, struct group **found) {
	*found = NULL;
	FILE *f = fopen("/etc/group", "re");
	if (f == NULL)
		return errno == ENOENT ? 0 : errno;
	int err;
	while ((err = fgetgrent_r(f, gr, buf, size, found)) == 0)
		if (name != NULL ? strcmp(gr->gr_name, name) == 0 : gr->gr_gid == gid)
			break;
	fclose(f);
	return err == ENOENT ? 0 : err;
}

int __wrap_getpwuid_r(uid_t uid, struct passwd *pw, char *buf, size_t size, struct passwd **found) {
	return find_user(NULL, uid, pw, buf, size, found);
}

int __wrap_getpwnam_r(const char *name, struct passwd *pw, char *buf, size_t size, struct passwd **found) {
	return find_user(name, 0, pw, buf, size, found);
}

int __wrap_getgrgid_r(gid_t gid, struct group *gr, char *buf, size_t size, struct group **found) {
	return find_group(NULL, gid, gr, buf, size, found);
}

int __wrap_getgrnam_r(const char *name, struct group *gr, char *buf, size_t size, struct group **found) {
	return find_group(name, 0, gr, buf, size, found);
}

int __wrap_getgrouplist(const char *user, gid_t primary, gid_t *groups, int *count) {
	int room = *count, n = 1;
	if (room > 0)
		groups[0] = primary;
	FILE *f = fopen("/etc/group", "re");
	if (f != NULL) {
		char buf[1 << 16];
		struct group gr, *next;
		while (fgetgrent_r(f, &gr, buf, sizeof buf, &next) == 0)
			for (char **member = gr.gr_mem; *member != NULL; member++)
				if (gr.gr_gid != primary && strcmp(*member, user) == 0 && n++ < room)
					groups[n - 1] = gr.gr_gid;
		fclose(f);
	}
	*count = n;
	return n <= room ? n : -1;
}
