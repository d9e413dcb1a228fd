/* The only locales are "C" and "C.UTF-8". Accepting another name would promise a decimal comma or
   an alphabet that the library does not have. */
#include <locale_private.h>

char *setlocale(int category, const char *name) {
    if (category < LC_ALL || category >= _LC_LAST)
        return NULL;
    locale_t chosen = __global_locale;
    if (name && !*name) {
        static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
        for (int index = 0; index < 3 && !(name && *name); index++)
            name = getenv(variables[index]);
        /* Of the user's own locale, the encoding at least can be honoured. */
        chosen = name && (strstr(name, "UTF-8") || strstr(name, "utf8")) ? locale_UTF_8 : locale_C;
    } else if (name && (!strcmp(name, "C") || !strcmp(name, "POSIX"))) {
        chosen = locale_C;
    } else if (name && (!strcmp(name, "C.UTF-8") || !strcmp(name, "C.utf8"))) {
        chosen = locale_UTF_8;
    } else if (name) {
        return NULL;
    }
    if (category == LC_ALL || category == LC_CTYPE)
        __global_locale = chosen;
    return (char *)__locale_name(chosen);
}

/* For `printf`, which would otherwise bring the locales into every program. */
int __encode_wide(char *bytes, wchar_t character) {
    mbstate_t state = {0};
    return wcrtomb(bytes, character, &state);
}
