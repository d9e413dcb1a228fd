/* Catalogues of messages. There are none, so a program keeps its own words. */
#ifndef _NL_TYPES_H_
#define _NL_TYPES_H_

typedef void *nl_catd;

#define NL_SETD 1
#define NL_CAT_LOCALE 1

nl_catd catopen(const char *, int);
char *catgets(nl_catd, int, int, const char *);
int catclose(nl_catd);

#endif
