/* Files with names that nobody else has. */
#include "../linux/system_call.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANDOM_LETTERS = 6, ATTEMPTS = 1000 };

static long create_file(const char *path) { return RAW_CALL(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600); }
static long create_directory(const char *path) { return RAW_CALL(SYS_mkdirat, AT_FDCWD, path, 0700); }
static long check_unused(const char *path) { return RAW_CALL(SYS_faccessat, AT_FDCWD, path, 0) == 0 ? -EEXIST : 0; }

/* Replaces the XXXXXX that ends the pattern until `claim` does not find the name taken. */
static long claim_name(char *pattern, long (*claim)(const char *)) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    size_t length = strlen(pattern);
    if (length < RANDOM_LETTERS || strcmp(pattern + length - RANDOM_LETTERS, "XXXXXX") != 0)
        return __checked(-EINVAL);
    unsigned char *suffix = (unsigned char *)pattern + length - RANDOM_LETTERS;
    long result = -EEXIST;
    for (int attempt = 0; attempt < ATTEMPTS && result == -EEXIST; attempt++) {
        if (CALL(SYS_getrandom, suffix, RANDOM_LETTERS, 0) < 0)
            return -1;
        for (int index = 0; index < RANDOM_LETTERS; index++)
            suffix[index] = letters[suffix[index] % (sizeof letters - 1)];
        result = claim(pattern);
    }
    return __checked(result);
}

int mkstemp(char *pattern) { return claim_name(pattern, create_file); }
char *mkdtemp(char *pattern) { return claim_name(pattern, create_directory) < 0 ? NULL : pattern; }

char *mktemp(char *pattern) {
    if (claim_name(pattern, check_unused) < 0)
        *pattern = 0;
    return pattern;
}

char *tmpnam(char *name) {
    static char own[L_tmpnam];
    name = strcpy(name ? name : own, P_tmpdir "/fileXXXXXX");
    return claim_name(name, check_unused) < 0 ? NULL : name;
}

FILE *tmpfile(void) {
    char name[] = P_tmpdir "/fileXXXXXX";
    int descriptor = claim_name(name, create_file);
    if (descriptor < 0)
        return NULL;
    RAW_CALL(SYS_unlinkat, AT_FDCWD, name, 0);
    FILE *stream = fdopen(descriptor, "w+");
    if (!stream)
        RAW_CALL(SYS_close, descriptor);
    return stream;
}
