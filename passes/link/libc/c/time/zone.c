/* Local time, by the rule in the variable TZ (POSIX, Base Definitions 8.3). */
#include "calendar.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The day and the local time at which the clocks change. */
struct change {
    /* 'M' for a weekday of a month, 'J' for a day that never counts 29 February, 0 for one that does. */
    char form;
    int month, week, day, seconds;
};

/* Each has standard time first, and then summer time. The offsets are seconds east of Greenwich. */
static char names[2][16];
static int offsets[2];
static struct change ends[2];
static int has_summer;

char *tzname[2] = {"GMT", "GMT"};
long timezone;
int daylight;

static int take(const char **text, char wanted) { return **text == wanted && ++*text; }

static int take_number(const char **text) {
    int number = 0;
    for (; isdigit((unsigned char)**text); ++*text)
        number = number < 1000 ? number * 10 + (**text - '0') : number;
    return number;
}

/* name = letters | "<" anything ">" */
static int take_name(const char **text, char *name) {
    int is_quoted = take(text, '<');
    size_t length = 0;
    for (; is_quoted ? **text && **text != '>' : isalpha((unsigned char)**text); ++*text)
        if (length + 1 < sizeof *names)
            name[length++] = **text;
    name[length] = 0;
    return length >= 3 && (!is_quoted || take(text, '>'));
}

/* time = sign? hours (":" minutes (":" seconds)?)? */
static int take_time(const char **text, int otherwise) {
    int sign = take(text, '-') ? -1 : (take(text, '+'), 1);
    if (!isdigit((unsigned char)**text))
        return otherwise;
    int seconds = take_number(text) * HOUR;
    for (int unit = MINUTE; unit && take(text, ':'); unit /= 60)
        seconds += take_number(text) * unit;
    return sign * seconds;
}

/* change = "," ("M" month "." week "." weekday | "J"? day) ("/" time)? */
static void take_change(const char **text, struct change *change) {
    if (!take(text, ','))
        return;
    change->form = take(text, 'M') ? 'M' : take(text, 'J') ? 'J' : 0;
    if (change->form == 'M') {
        change->month = take_number(text), take(text, '.');
        change->week = take_number(text), take(text, '.');
    }
    change->day = take_number(text);
    if (take(text, '/'))
        change->seconds = take_time(text, 2 * HOUR);
}

void tzset(void) {
    const char *text = getenv("TZ");
    if (text)
        take(&text, ':');
    if (!text || !take_name(&text, names[0])) {
        strcpy(names[0], "UTC");
        text = "";
    }
    offsets[0] = -take_time(&text, 0);
    has_summer = take_name(&text, names[1]);
    offsets[1] = -take_time(&text, -offsets[0] - HOUR);
    /* A zone that gives no dates has those of the United States. */
    ends[0] = (struct change){'M', 3, 2, 0, 2 * HOUR};
    ends[1] = (struct change){'M', 11, 1, 0, 2 * HOUR};
    take_change(&text, &ends[0]);
    take_change(&text, &ends[1]);
    tzname[0] = names[0], tzname[1] = names[has_summer];
    timezone = -offsets[0], daylight = has_summer;
}

/* When standard time ends in that year, or summer time. */
static time_t end_of(int is_summer, long long year) {
    const struct change *change = &ends[is_summer];
    long long day = __first_of_month(year, 0) + change->day;
    if (change->form == 'J') {
        day -= !(is_leap(year) && change->day >= 60);
    } else if (change->form == 'M') {
        day = __first_of_month(year, change->month - 1);
        day += floor_modulo(change->day - weekday_of(day), 7) + 7 * (change->week - 1);
        /* The fifth week means the last. */
        day -= day >= __first_of_month(year, change->month) ? 7 : 0;
    }
    return day * DAY + change->seconds - offsets[is_summer];
}

static int is_summer_at(time_t time) {
    struct tm date;
    if (!has_summer || !gmtime_r(&time, &date))
        return 0;
    time_t start = end_of(0, date.tm_year + 1900LL), end = end_of(1, date.tm_year + 1900LL);
    return start <= end ? time >= start && time < end : time >= start || time < end;
}

struct tm *localtime_r(const time_t *time, struct tm *date) {
    tzset();
    int is_summer = is_summer_at(*time);
    time_t shifted;
    if (__builtin_add_overflow(*time, offsets[is_summer], &shifted) || !gmtime_r(&shifted, date))
        return errno = EOVERFLOW, NULL;
    date->tm_isdst = is_summer, date->tm_gmtoff = offsets[is_summer], date->tm_zone = names[is_summer];
    return date;
}

struct tm *localtime(const time_t *time) {
    static struct tm date;
    return localtime_r(time, &date);
}

time_t mktime(struct tm *date) {
    tzset();
    struct tm copy = *date;
    copy.tm_zone = NULL;
    time_t on_the_clock = timegm(&copy);
    if (!copy.tm_zone)
        return -1;
    int is_summer = date->tm_isdst < 0 ? is_summer_at(on_the_clock - offsets[1]) : date->tm_isdst > 0;
    time_t time = on_the_clock - offsets[is_summer];
    return localtime_r(&time, date) ? time : -1;
}
