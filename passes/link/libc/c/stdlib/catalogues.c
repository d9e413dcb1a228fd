#include <errno.h>
#include <nl_types.h>

nl_catd catopen(const char *name, int flags) { return (void)name, (void)flags, errno = ENOENT, (nl_catd)-1; }
char *catgets(nl_catd catalogue, int set, int number, const char *usual) { return (void)catalogue, (void)set, (void)number, (char *)usual; }
int catclose(nl_catd catalogue) { return (void)catalogue, errno = EBADF, -1; }
