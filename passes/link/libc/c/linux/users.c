/* The sandbox has one user, whose home is its private `/tmp`, and no file that lists users. */
#define _GNU_SOURCE
#include "system_call.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define NAME "user"

static int has_been_listed;

struct passwd *getpwuid(uid_t id) {
    static struct passwd user = {NAME, "x", 0, 0, "", "", "/tmp", "/bin/sh"};
    user.pw_uid = RAW_CALL(SYS_getuid), user.pw_gid = RAW_CALL(SYS_getgid);
    return id == user.pw_uid ? &user : NULL;
}

struct group *getgrgid(gid_t id) {
    static char *no_others[] = {NULL};
    static struct group group = {NAME, "x", 0, no_others};
    group.gr_gid = RAW_CALL(SYS_getgid);
    return id == group.gr_gid ? &group : NULL;
}

/* The strings are constants, so they need no room. */
int getpwuid_r(uid_t id, struct passwd *user, char *room, size_t size, struct passwd **result) {
    (void)room, (void)size;
    *result = getpwuid(id) ? (*user = *getpwuid(id), user) : NULL;
    return 0;
}

struct passwd *getpwnam(const char *name) { return strcmp(name, NAME) == 0 ? getpwuid(RAW_CALL(SYS_getuid)) : NULL; }
struct group *getgrnam(const char *name) { return strcmp(name, NAME) == 0 ? getgrgid(RAW_CALL(SYS_getgid)) : NULL; }
struct passwd *getpwent(void) { return has_been_listed ? NULL : (has_been_listed = 1, getpwnam(NAME)); }
void setpwent(void) { has_been_listed = 0; }
void endpwent(void) { has_been_listed = 0; }
char *getlogin(void) { return NAME; }

/* An ordinary user may only become who they are. */
int setuid(uid_t id) { return id == (uid_t)RAW_CALL(SYS_getuid) ? 0 : __checked(-EPERM); }
int setgid(gid_t id) { return id == (gid_t)RAW_CALL(SYS_getgid) ? 0 : __checked(-EPERM); }
int seteuid(uid_t) __attribute__((alias("setuid")));
int setegid(gid_t) __attribute__((alias("setgid")));

/* No process has priority over another. */
int nice(int increment) { return increment == 0 ? 0 : __checked(-EPERM); }

/* A terminal's echo cannot be turned off, so no secret can be asked for. */
char *getpass(const char *prompt) { return (void)prompt, errno = ENOTTY, NULL; }

int gethostname(char *name, size_t size) {
    struct utsname names = {0};
    if (CALL(SYS_uname, &names) < 0)
        return -1;
    return strlen(names.nodename) < size ? (strcpy(name, names.nodename), 0) : __checked(-ENAMETOOLONG);
}
