/* Dates from text (POSIX), with GNU's conversions. Fields that the text does not give keep their
   values, except those that follow from the others. */
#include "calendar.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct reader {
    const char *next;
    struct tm *date;
    /* Each is negative until it has been read. Weeks start on the day `week_start`. */
    int century, short_year, week, week_start;
    int has_short_hour, is_afternoon, has_weekday, has_day_of_year, has_month, has_day, has_date;
};

static void skip_space(struct reader *reader) {
    while (isspace((unsigned char)*reader->next))
        reader->next++;
}

/* Takes digits for as long as the number can stay in its range, so that fields need no separator. */
static int take_number(struct reader *reader, int least, int most, int *field, int bias) {
    skip_space(reader);
    if (!isdigit((unsigned char)*reader->next))
        return 0;
    int number = 0, room = most;
    do
        number = number * 10 + (*reader->next++ - '0');
    while ((room /= 10) && number * 10 <= most && isdigit((unsigned char)*reader->next));
    if (number < least || number > most)
        return 0;
    *field = number + bias;
    return 1;
}

/* Takes one of the names, or its first three letters. */
static int take_name(struct reader *reader, const char *const *names, int count, int *field) {
    for (int index = 0; index < count; index++) {
        size_t whole = strlen(names[index]), length = strncasecmp(reader->next, names[index], whole) == 0 ? whole : 3;
        if (strncasecmp(reader->next, names[index], length) == 0) {
            reader->next += length;
            *field = index;
            return 1;
        }
    }
    return 0;
}

/* offset = "Z" | sign hours (":"? minutes)? */
static int take_offset(struct reader *reader) {
    skip_space(reader);
    char sign = *reader->next;
    if (sign != 'Z' && sign != '+' && sign != '-')
        return 0;
    const char *start = ++reader->next;
    int hours = 0, minutes = 0;
    if (sign != 'Z') {
        if (!take_number(reader, 0, 99, &hours, 0) || reader->next != start + 2)
            return 0;
        reader->next += reader->next[0] == ':' && isdigit((unsigned char)reader->next[1]);
        if (isdigit((unsigned char)*reader->next) && !take_number(reader, 0, 59, &minutes, 0))
            return 0;
    }
    reader->date->tm_gmtoff = (sign == '-' ? -1 : 1) * (hours * HOUR + minutes * MINUTE);
    return 1;
}

static int take_format(struct reader *reader, const char *format);

static int take_conversion(struct reader *reader, char conversion) {
    struct tm *date = reader->date;
    int ignored;
    reader->has_date |= strchr("bBhCdemyY", conversion) != NULL;
    switch (conversion) {
    case 'a': case 'A': return reader->has_weekday = take_name(reader, __day_names, 7, &date->tm_wday);
    case 'b': case 'B': case 'h': return reader->has_month = take_name(reader, __month_names, 12, &date->tm_mon);
    case 'p': return take_name(reader, (const char *const[]){"AM", "PM"}, 2, &reader->is_afternoon);
    case 'C': return take_number(reader, 0, 99, &reader->century, 0);
    case 'd': case 'e': return reader->has_day = take_number(reader, 1, 31, &date->tm_mday, 0);
    case 'g': return take_number(reader, 0, 99, &ignored, 0);
    case 'G': return take_number(reader, 0, 9999, &ignored, 0);
    case 'H': case 'k': return reader->has_short_hour = 0, take_number(reader, 0, 23, &date->tm_hour, 0);
    case 'I': case 'l': return reader->has_short_hour = take_number(reader, 1, 12, &date->tm_hour, 0);
    case 'j': return reader->has_day_of_year = take_number(reader, 1, 366, &date->tm_yday, -1);
    case 'm': return reader->has_month = take_number(reader, 1, 12, &date->tm_mon, -1);
    case 'M': return take_number(reader, 0, 59, &date->tm_min, 0);
    case 'S': return take_number(reader, 0, 61, &date->tm_sec, 0);
    case 'u': case 'w':
        reader->has_weekday = take_number(reader, conversion == 'u', 6 + (conversion == 'u'), &date->tm_wday, 0);
        date->tm_wday %= 7;
        return reader->has_weekday;
    case 'U': case 'W': return reader->week_start = conversion == 'W', take_number(reader, 0, 53, &reader->week, 0);
    case 'V': return take_number(reader, 0, 53, &ignored, 0);
    case 'y': return take_number(reader, 0, 99, &reader->short_year, 0);
    case 'Y': return reader->short_year = -1, take_number(reader, 0, 9999, &date->tm_year, -1900);
    case 's':
        return isdigit((unsigned char)*reader->next) && localtime_r(&(time_t){strtoll(reader->next, (char **)&reader->next, 10)}, date);
    case 'z': return take_offset(reader);
    case 'Z':
        for (skip_space(reader); *reader->next && !isspace((unsigned char)*reader->next);)
            reader->next++;
        return 1;
    case 'n': case 't': return skip_space(reader), 1;
    case '%': return *reader->next++ == '%';
    default: return __expand_conversion(conversion) && take_format(reader, __expand_conversion(conversion));
    }
}

static int take_format(struct reader *reader, const char *format) {
    for (; *format; format++) {
        if (isspace((unsigned char)*format)) {
            skip_space(reader);
        } else if (*format == '%') {
            /* The flags, widths and modifiers of `strftime` mean nothing here. */
            format += 1 + strspn(format + 1, "_-^#0123456789EO");
            if (!*format || !take_conversion(reader, *format))
                return 0;
        } else if (*reader->next++ != *format) {
            return 0;
        }
    }
    return 1;
}

static void complete(struct reader *reader) {
    struct tm *date = reader->date;
    if (reader->has_short_hour)
        date->tm_hour = date->tm_hour % 12 + 12 * reader->is_afternoon;
    if (reader->century >= 0)
        date->tm_year = 100 * (reader->century - 19) + (reader->short_year < 0 ? 0 : reader->short_year);
    else if (reader->short_year >= 0)
        date->tm_year = reader->short_year + (reader->short_year < 69 ? 100 : 0);
    long long year = date->tm_year + 1900LL, new_year = __first_of_month(year, 0);
    if (reader->week >= 0 && reader->has_weekday && !reader->has_day_of_year) {
        int first_week = floor_modulo(reader->week_start - weekday_of(new_year), 7);
        date->tm_yday = first_week + 7 * (reader->week - 1) + floor_modulo(date->tm_wday - reader->week_start, 7);
        reader->has_day_of_year = reader->has_date = 1;
    }
    if (!reader->has_date)
        return;
    if (reader->has_day_of_year) {
        int month = 0;
        while (month < 11 && __first_of_month(year, month + 1) <= new_year + date->tm_yday)
            month++;
        date->tm_mon = reader->has_month ? date->tm_mon : month;
        date->tm_mday = reader->has_day ? date->tm_mday : new_year + date->tm_yday - __first_of_month(year, month) + 1;
    }
    long long day = __first_of_month(year, date->tm_mon) + date->tm_mday - 1;
    date->tm_wday = reader->has_weekday ? date->tm_wday : weekday_of(day);
    date->tm_yday = reader->has_day_of_year ? date->tm_yday : day - new_year;
}

char *strptime(const char *text, const char *format, struct tm *date) {
    struct reader reader = {text, date, .century = -1, .short_year = -1, .week = -1};
    if (!take_format(&reader, format))
        return NULL;
    complete(&reader);
    return (char *)reader.next;
}

char *strptime_l(const char *text, const char *format, struct tm *date, locale_t locale) { return strptime(text, format, date); }
