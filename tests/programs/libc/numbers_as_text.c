/* printf, strtod, strtol and scanf on random values and formats. */
#include "random.h"

#include <errno.h>
#include <fenv.h>
#include <math.h>
#include <stdlib.h>

static char text[20000], format[40];

static void choose_format(const char *size, const char *conversions, int most_digits) {
    char *next = format;
    *next++ = '%';
    for (const char *flag = "-+ #0"; *flag; flag++)
        if (below(5) == 0)
            *next++ = *flag;
    if (below(2))
        next += sprintf(next, "%u", 1 + below(30));
    if (below(4))
        next += sprintf(next, ".%u", below(below(8) ? 20 : most_digits));
    sprintf(next, "%s%c", size, conversions[below(strlen(conversions))]);
}

static double random_double(void) {
    union { uint64_t bits; double value; } any = {random_bits() >> (below(20) ? 0 : below(64))};
    switch (below(4)) {
    case 0: return any.value;
    case 1: return ((int)below(2000) - 1000) / 16.0;
    default: return ((int)below(2000000) - 1000000) / 1000.0 / (1 << below(30));
    }
}

static void parse_all(void) {
    char *end;
    errno = 0;
    union { double value; uint64_t bits; } wide = {strtod(text, &end)};
    printf("%.40s: %016llx %d %d", text, (unsigned long long)wide.bits, (int)(end - text), errno);
    printf(" %a %La\n", strtof(text, NULL), strtold(text, NULL));
}

static void floating_point(int rounds) {
    for (int round = 0; round < rounds; round++) {
        choose_format("", "feEgGa", 400);
        int count = sprintf(text, format, random_double());
        printf("%s [%s] %d\n", format, text, count);
        parse_all();

        union { uint64_t halves[2]; long double value; } any = {{random_bits(), random_bits()}};
        any.halves[0] |= (uint64_t)(LDBL_MANT_DIG == 64) << 63; /* the x87 stores the leading bit */
        choose_format("L", "feg", 60);
        sprintf(text, format, round % 32 ? any.value * 0 + (long double)random_double() / 3 : any.value);
        absorb(text, strlen(text));
        parse_all();

        /* Exactly between two doubles, and then a little more. */
        double low = fabs(random_double());
        if (isfinite(low) && round % 4 == 0) {
            sprintf(text, "%.790Le", ((long double)low + nextafter(low, INFINITY)) / 2);
            parse_all();
            text[790] = '1';
            parse_all();
        }
    }
    report("long double");
}

int main(void) {
    floating_point(400);
    for (int mode = 0; mode < 3; mode++) {
        fesetround((int[]){FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[mode]);
        floating_point(40);
    }
    fesetround(FE_TONEAREST);

    static const char *const odd[] = {
        "", "-", ".", ".e1", "1e", "1e+", "0x", "0x.8", "0x1p", "-0x1.8P-1074", "0x1.fffffffffffff8p1023", "1e-400", "1e400",
        "1e99999999999999999999", "0e99999", "-0.0", " \t+12.5e-1x", "inf", "-INFINITY", "infinit", "nan()", "nan(", "4.9e-324",
        "2.4703282292062327e-324", "2.4703282292062328e-324", "1.7976931348623158e308", "1.7976931348623159e308",
        "9223372036854775807", "9223372036854775808", "-9223372036854775809", "18446744073709551616", "-1", "0777", "089", "0xg",
    };
    for (size_t index = 0; index < sizeof odd / sizeof *odd; index++) {
        char *end;
        strcpy(text, odd[index]);
        parse_all();
        errno = 0;
        long long value = strtoll(text, &end, 0);
        printf("%lld %d %d", value, (int)(end - text), errno);
        printf(" %llu %llu\n", strtoull(text, NULL, 10), strtoull(text, NULL, 36));
    }

    for (int round = 0; round < 1500; round++) {
        long long value = (long long)random_bits() >> below(64);
        int is_long = below(2);
        choose_format(is_long ? "ll" : "hh" + below(3), "diuoxX", 30);
        is_long ? sprintf(text, format, value) : sprintf(text, format, (int)value);
        printf("%s [%s]\n", format, text);
    }
    int count;
    printf("%.20f %5s|%-5s|%.2s|%3c|%*d|%.*f|%%|%p|%n\n", 0.1, "ab", "ab", "abc", 'x', -4, 1, -1, 0.5, NULL, &count);
    printf("%3$s %1$d %2$*1$.1f\n", count, 2.25, "numbered");
    printf("%d [%s] %d\n", snprintf(text, 4, "%d", 123456), text, snprintf(NULL, 0, "%s", "four"));

    static const char *const inputs[] = {"12 0x1f 3.5e2 ab]c,xyz", "12 017 inf ]", "", " ", "x", "-", "1234567 8 .5 a,", "1 2 e"};
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++) {
        int first = 0, second = 0, taken = 0;
        double real = 0;
        char set[9] = "", word[9] = "";
        int assigned = sscanf(inputs[index], "%5d%i %lf %8[]a-c],%*c%s%n", &first, &second, &real, set, word, &taken);
        printf("%d: %d %d %g [%s] [%s] %d\n", assigned, first, second, real, set, word, taken);
    }
}
