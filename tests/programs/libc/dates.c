/* The calendar, time zones, and dates as text. */
#define _GNU_SOURCE
#include "random.h"

#include <limits.h>
#include <stdlib.h>
#include <time.h>
#include <wchar.h>

static void show(const struct tm *date) {
    printf("%d-%d-%d %d:%d:%d, days %d %d, zone %d %ld\n", date->tm_year, date->tm_mon, date->tm_mday, date->tm_hour, date->tm_min,
           date->tm_sec, date->tm_wday, date->tm_yday, date->tm_isdst, date->tm_gmtoff);
}

int main(int count, char **arguments) {
    static const char *const zones[] = {
        "UTC", "", "AAA5BBB,M3.2.0,M11.1.0", "CET-1CEST,M3.5.0,M10.5.0/3", "<+0530>-5:30", "AEST-10AEDT,M10.1.0,M4.1.0/3",
        "XXX3YYY2:30,J60/1:30,300",
    };
    static const char conversions[] = "aAbBcCdDeFgGhHIjklmMpPrRSTuUVwWxXyYZ%";
    static const char *const flags[] = {"", "", "-", "_", "0", "^", "#", "6", "_12", "012", "-3"};
    char text[256], format[16];
    for (int turn = 0; turn < (count > 1 ? atoi(arguments[1]) : 150); turn++) {
        setenv("TZ", zones[turn % 7], 1);
        tzset();
        /* glibc has no summer time before 1970. */
        time_t moment = 200000000 + random_bits() % 4000000000;
        struct tm local = *localtime(&moment), universal;
        printf("%s %s %ld %d %s %s", tzname[0], tzname[1], timezone, daylight, local.tm_zone, ctime(&moment));
        show(&local);
        for (int index = 0; index < 8; index++) {
            const char *flag = flags[below(sizeof flags / sizeof *flags)];
            sprintf(format, "%%%s%c", flag, conversions[below(sizeof conversions - 1)]);
            printf("%s [%.*s] ", format, (int)strftime(text, sizeof text, format, &local), text);
        }
        strftime(text, sizeof text, "%s %z %Ey %Od %q %", &local);
        puts(text);
        local.tm_mday += (int)below(2000) - 1000;
        local.tm_mon -= below(30);
        local.tm_hour = 12, local.tm_isdst = -1;
        printf("%lld ", (long long)mktime(&local)), show(&local);

        moment = (long long)random_bits() >> (10 + turn % 30);
        show(gmtime_r(&moment, &universal));
        strftime(text, sizeof text, "%Y %C %y %G %g %V %Z %z", &universal);
        printf("%s %d %s", text, timegm(&universal) == moment, asctime(&universal));
    }
    setenv("TZ", "UTC0", 1);
    tzset();
    wchar_t wide[32];
    struct tm date = {.tm_year = 124, .tm_mday = 2};
    wcsftime(wide, 32, L"%-d %^b %Y", &date);
    printf("%ls %d %zu %zu\n", wide, !gmtime(&(time_t){LLONG_MAX}), strftime(text, 4, "%Y", &date), strftime(text, 5, "%Y", &date));

    static const char *const texts[][2] = {
        {"2024-03-05 07:08:09", "%F %T"}, {"5 March 2024", "%d %B %Y"}, {"tue mar  5", "%a %b %e"}, {"1704164645", "%s"},
        {"03/05/24 07:08 PM", "%D %I:%M %p"}, {"2024 065", "%Y %j"}, {"12:00 +0130", "%R %z"}, {"-05:30Z", "%z%z"},
        {"20240305070809", "%Y%m%d%H%M%S"}, {"13", "%m"}, {"5", "%-d"}, {"12 AM", "%I %p"}, {"10:00 UTC x", "%H:%M %Z"},
        {"Tue Jan  2 03:04:05 2024", "%c"}, {"19 99", "%C %y"}, {"68", "%y"}, {"2024-02-30x", "%Y-%m-%d"},
        {"2024 10 2", "%Y %U %w"}, {"2021 01 7", "%Y %W %u"}, {"25:00", "%H:%M"}, {" 7", "%H"}, {"Ma", "%b"}, {"", "%d"},
    };
    for (size_t index = 0; index < sizeof texts / sizeof *texts; index++) {
        date = (struct tm){0};
        const char *rest = strptime(texts[index][0], texts[index][1], &date);
        printf("%s: %s ", texts[index][1], rest ? rest : "refused");
        show(rest ? &date : &(struct tm){0});
    }
}
