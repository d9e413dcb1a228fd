/* The words and formats of dates in the C locale, and the fixed format of `asctime` (C17 7.27.3.1). */
#include "calendar.h"

#include <errno.h>
#include <stdio.h>

const char *const __day_names[7] = {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};

const char *const __month_names[12] = {
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December",
};

const char *__expand_conversion(char conversion) {
    switch (conversion) {
    case 'c': return "%a %b %e %H:%M:%S %Y";
    case 'D': case 'x': return "%m/%d/%y";
    case 'F': return "%Y-%m-%d";
    case 'r': return "%I:%M:%S %p";
    case 'R': return "%H:%M";
    case 'T': case 'X': return "%H:%M:%S";
    default: return NULL;
    }
}

static char *describe(const struct tm *date, char *text, int size) {
    if (!date)
        return errno = EINVAL, NULL;
    const char *day = (unsigned)date->tm_wday < 7 ? __day_names[date->tm_wday] : "???";
    const char *month = (unsigned)date->tm_mon < 12 ? __month_names[date->tm_mon] : "???";
    int length = snprintf(text, size, "%.3s %.3s%3d %.2d:%.2d:%.2d %lld\n", day, month, date->tm_mday, date->tm_hour,
                          date->tm_min, date->tm_sec, date->tm_year + 1900LL);
    return length < size ? text : (errno = EOVERFLOW, NULL);
}

char *asctime(const struct tm *date) {
    static char text[72];
    return describe(date, text, sizeof text);
}

char *asctime_r(const struct tm *date, char *text) { return describe(date, text, 26); }
char *ctime(const time_t *time) { return asctime(localtime(time)); }
char *ctime_r(const time_t *time, char *text) { return describe(localtime_r(time, &(struct tm){0}), text, 26); }
