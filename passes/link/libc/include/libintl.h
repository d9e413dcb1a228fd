/* GNU's translated messages. In the locales that there are, each message is its own translation. */
#ifndef _LIBINTL_H_
#define _LIBINTL_H_

char *gettext(const char *) __attribute__((__format_arg__(1)));
char *dgettext(const char *, const char *) __attribute__((__format_arg__(2)));
char *ngettext(const char *, const char *, unsigned long) __attribute__((__format_arg__(1), __format_arg__(2)));
char *textdomain(const char *);
char *bindtextdomain(const char *, const char *);

#endif
