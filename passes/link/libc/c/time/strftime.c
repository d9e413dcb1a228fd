/* Dates as text (C17 7.27.3.5), with GNU's flags and widths. */
#include "calendar.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

/* The format and the text are both of bytes, or both of wide characters. */
struct output {
    void *text;
    size_t length, size;
    int is_wide;
};

struct field {
    /* The last of the flags `_`, `-` and `0`, or else 0. */
    int padding;
    int is_upper, swaps_case, width;
};

static void put(struct output *out, wchar_t character) {
    if (out->length < out->size && out->is_wide)
        ((wchar_t *)out->text)[out->length] = character;
    else if (out->length < out->size)
        ((char *)out->text)[out->length] = character;
    out->length++;
}

static void pad(struct output *out, char filler, int count) {
    for (; count > 0 && out->length < out->size; count--)
        put(out, filler);
}

/* Writes at most `most` characters of `text`, in the case that `change` gives if there is one. */
static void put_text(struct output *out, const struct field *field, const char *text, size_t most, int (*change)(int)) {
    int length = strnlen(text, most);
    pad(out, field->padding == '0' ? '0' : ' ', field->width - length);
    change = change ? change : field->is_upper ? toupper : NULL;
    for (int index = 0; index < length; index++)
        put(out, change ? change((unsigned char)text[index]) : text[index]);
}

static void put_number(struct output *out, const struct field *field, long long number, int digits, char usual_padding) {
    char text[24];
    int length = sprintf(text, "%lld", number), padding = field->padding ? field->padding : usual_padding;
    int missing = (padding == '-' || field->width > digits ? field->width : digits) - length;
    int sign_goes_first = padding == '0' && number < 0;
    pad(out, '-', sign_goes_first);
    pad(out, padding == '0' ? '0' : ' ', missing);
    for (int index = sign_goes_first; index < length; index++)
        put(out, text[index]);
}

/* ISO 8601's weeks start on Monday, and belong to the year that has their Thursday. */
static int iso_week(const struct tm *date, long long *year) {
    int thursday = date->tm_yday - (date->tm_wday + 6) % 7 + 3;
    if (thursday < 0)
        thursday += 365 + is_leap(--*year);
    else if (thursday >= 365 + is_leap(*year))
        thursday -= 365 + is_leap((*year)++);
    return thursday / 7 + 1;
}

/* Gives 0 if there is no such conversion. */
static int convert(struct output *out, const struct field *field, char conversion, const struct tm *date) {
    long long year = date->tm_year + 1900LL, iso_year = year;
    int week = iso_week(date, &iso_year), hour = (date->tm_hour + 11) % 12 + 1;
    const char *day = (unsigned)date->tm_wday < 7 ? __day_names[date->tm_wday] : "?";
    const char *month = (unsigned)date->tm_mon < 12 ? __month_names[date->tm_mon] : "?";
    const char *half = date->tm_hour < 12 ? "AM" : "PM";
    int (*to_upper)(int) = field->swaps_case ? toupper : NULL, (*to_lower)(int) = field->swaps_case ? tolower : NULL;
    char text[128];
    switch (conversion) {
    case 'a': case 'A': put_text(out, field, day, conversion == 'a' ? 3 : -1, to_upper); break;
    case 'b': case 'h': case 'B': put_text(out, field, month, conversion == 'B' ? -1 : 3, to_upper); break;
    case 'p': case 'P': put_text(out, field, half, 2, conversion == 'P' ? tolower : to_lower); break;
    case 'n': put_text(out, field, "\n", 1, NULL); break;
    case 't': put_text(out, field, "\t", 1, NULL); break;
    case '%': put_text(out, field, "%", 1, NULL); break;
    case 'C': put_number(out, field, floor_divide(year, 100), 1, '0'); break;
    case 'd': case 'e': put_number(out, field, date->tm_mday, 2, conversion == 'd' ? '0' : '_'); break;
    case 'g': put_number(out, field, floor_modulo(iso_year, 100), 2, '0'); break;
    case 'G': put_number(out, field, iso_year, 1, '0'); break;
    case 'H': case 'k': put_number(out, field, date->tm_hour, 2, conversion == 'H' ? '0' : '_'); break;
    case 'I': case 'l': put_number(out, field, hour, 2, conversion == 'I' ? '0' : '_'); break;
    case 'j': put_number(out, field, date->tm_yday + 1, 3, '0'); break;
    case 'm': put_number(out, field, date->tm_mon + 1, 2, '0'); break;
    case 'M': put_number(out, field, date->tm_min, 2, '0'); break;
    case 's': put_number(out, field, mktime(memcpy(&(struct tm){0}, date, sizeof *date)), 1, '_'); break;
    case 'S': put_number(out, field, date->tm_sec, 2, '0'); break;
    case 'u': put_number(out, field, (date->tm_wday + 6) % 7 + 1, 1, '0'); break;
    case 'U': put_number(out, field, (date->tm_yday - date->tm_wday + 7) / 7, 2, '0'); break;
    case 'V': put_number(out, field, week, 2, '0'); break;
    case 'w': put_number(out, field, date->tm_wday, 1, '0'); break;
    case 'W': put_number(out, field, (date->tm_yday - (date->tm_wday + 6) % 7 + 7) / 7, 2, '0'); break;
    case 'y': put_number(out, field, floor_modulo(year, 100), 2, '0'); break;
    case 'Y': put_number(out, field, year, 1, '0'); break;
    case 'z':
        if (date->tm_isdst >= 0) {
            long minutes = (date->tm_gmtoff < 0 ? -date->tm_gmtoff : date->tm_gmtoff) / MINUTE;
            put(out, date->tm_gmtoff < 0 ? '-' : '+');
            put_number(out, field, minutes / 60 * 100 + minutes % 60, 4, '0');
        }
        break;
    case 'Z':
        tzset();
        put_text(out, field, date->tm_zone ? date->tm_zone : date->tm_isdst < 0 ? "" : tzname[date->tm_isdst > 0], -1, to_lower);
        break;
    default:
        if (!__expand_conversion(conversion))
            return 0;
        put_text(out, field, text, strftime(text, sizeof text, __expand_conversion(conversion), date), NULL);
    }
    return 1;
}

static wchar_t character_at(const struct output *out, const void *format, size_t index) {
    return out->is_wide ? ((const wchar_t *)format)[index] : ((const unsigned char *)format)[index];
}

/* specification = "%" flags width ("E" | "O")? conversion */
static size_t format_date(struct output out, const void *format, const struct tm *date) {
    for (size_t next = 0; character_at(&out, format, next);) {
        size_t start = next;
        wchar_t character = character_at(&out, format, next++);
        if (character != '%') {
            put(&out, character);
            continue;
        }
        struct field field = {0};
        for (; (character = character_at(&out, format, next)) && wcschr(L"_-0^#", character); next++) {
            field.is_upper |= character == '^', field.swaps_case |= character == '#';
            field.padding = character == '^' || character == '#' ? field.padding : character;
        }
        for (; character >= '0' && character <= '9'; character = character_at(&out, format, ++next))
            field.width = field.width < 100000000 ? field.width * 10 + (character - '0') : field.width;
        if (character == 'E' || character == 'O')
            character = character_at(&out, format, ++next);
        next += character != 0;
        if ((unsigned)character > 127 || !convert(&out, &field, character, date))
            while (start < next)
                put(&out, character_at(&out, format, start++));
    }
    put(&out, 0);
    return out.length <= out.size ? out.length - 1 : 0;
}

size_t strftime(char *text, size_t size, const char *format, const struct tm *date) {
    return format_date((struct output){text, 0, size, 0}, format, date);
}

size_t wcsftime(wchar_t *text, size_t size, const wchar_t *format, const struct tm *date) {
    return format_date((struct output){text, 0, size, 1}, format, date);
}

/* Every locale writes dates in the same way. */
size_t strftime_l(char *text, size_t size, const char *format, const struct tm *date, locale_t locale) {
    return strftime(text, size, format, date);
}

size_t wcsftime_l(wchar_t *text, size_t size, const wchar_t *format, const struct tm *date, locale_t locale) {
    return wcsftime(text, size, format, date);
}
