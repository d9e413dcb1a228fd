/* picolibc's `nl_langinfo`, which would give the name of the locale for that of its encoding. */
#include <locale_private.h>

#undef __locale_name
#define __locale_name(locale) ((locale) == locale_UTF_8 ? "UTF-8" : "ANSI_X3.4-1968")
#include "../../picolibc/libc/locale/nl_langinfo.c"
