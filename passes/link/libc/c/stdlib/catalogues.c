/* Translated messages, of which there are none. */
#include <errno.h>
#include <libintl.h>
#include <nl_types.h>

nl_catd catopen(const char *name, int flags) { return (void)name, (void)flags, errno = ENOENT, (nl_catd)-1; }
char *catgets(nl_catd catalogue, int set, int number, const char *usual) { return (void)catalogue, (void)set, (void)number, (char *)usual; }
int catclose(nl_catd catalogue) { return (void)catalogue, errno = EBADF, -1; }

char *gettext(const char *message) { return (char *)message; }
char *dgettext(const char *domain, const char *message) { return (void)domain, (char *)message; }
char *ngettext(const char *one, const char *several, unsigned long count) { return (char *)(count == 1 ? one : several); }
char *textdomain(const char *domain) { return (char *)(domain ? domain : "messages"); }
char *bindtextdomain(const char *domain, const char *folder) { return (void)domain, (char *)(folder ? folder : "/usr/share/locale"); }
