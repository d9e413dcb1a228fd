/* The Gregorian calendar, carried back and forth without limit. Days count from 1 January 1970. */
#ifndef CALENDAR_H
#define CALENDAR_H

#define _GNU_SOURCE
#include <time.h>

enum { MINUTE = 60, HOUR = 3600, DAY = 86400 };

extern const char *const __day_names[7], *const __month_names[12];

static inline long long floor_divide(long long a, int b) { return a / b - (a % b < 0); }
static inline int floor_modulo(long long a, int b) { return a - floor_divide(a, b) * b; }

static inline int is_leap(long long year) { return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0); }
static inline int weekday_of(long long days) { return floor_modulo(days + 4, 7); }

/* January is month 0, and a month may lie outside its year. */
long long __first_of_month(long long year, long long month);

/* The conversions of `strftime` and `strptime` that stand for others, or NULL. */
const char *__expand_conversion(char conversion);

#endif
