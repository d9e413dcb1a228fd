/* Dates in universal time (C17 7.27). */
#include "calendar.h"

#include <errno.h>
#include <limits.h>

long long __first_of_month(long long year, long long month) {
    /* In years that start in March, the leap day comes last and the months follow a pattern. */
    year += floor_divide(month - 2, 12);
    int since_march = floor_modulo(month - 2, 12);
    long long leap_days = floor_divide(year, 4) - floor_divide(year, 100) + floor_divide(year, 400);
    return year * 365 + leap_days + (153 * since_march + 2) / 5 - 719468;
}

struct tm *gmtime_r(const time_t *time, struct tm *date) {
    long long days = floor_divide(*time, DAY);
    /* 400 years have 146,097 days, so this is at most two too many. */
    long long year = 1971 + floor_divide(days * 400, 146097);
    while (__first_of_month(year, 0) > days)
        year--;
    if (year - 1900 < INT_MIN || year - 1900 > INT_MAX)
        return errno = EOVERFLOW, NULL;
    int seconds = (*time % DAY + DAY) % DAY, day_of_year = days - __first_of_month(year, 0), month = day_of_year / 31;
    month += __first_of_month(year, month + 1) <= days;
    *date = (struct tm){
        .tm_sec = seconds % MINUTE, .tm_min = seconds / MINUTE % 60, .tm_hour = seconds / HOUR,
        .tm_mday = days - __first_of_month(year, month) + 1, .tm_mon = month, .tm_year = year - 1900,
        .tm_wday = weekday_of(days), .tm_yday = day_of_year, .tm_zone = "GMT",
    };
    return date;
}

struct tm *gmtime(const time_t *time) {
    static struct tm date;
    return gmtime_r(time, &date);
}

time_t timegm(struct tm *date) {
    long long days = __first_of_month(date->tm_year + 1900LL, date->tm_mon) + date->tm_mday - 1;
    time_t time = days * DAY + (time_t)date->tm_hour * HOUR + (time_t)date->tm_min * MINUTE + date->tm_sec;
    return gmtime_r(&time, date) ? time : -1;
}
