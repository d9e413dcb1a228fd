/* Counts working days over some centuries, asking the same questions as often as reads best. */
#include <stdio.h>

static int days_in_week = 7, first_year = 1900, last_year = 2020;

static int is_leap(int year) { return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0); }

static int days_in_month(int year, int month) {
    switch (month) {
    case 2: return 28 + is_leap(year);
    case 4: case 6: case 9: case 11: return 30;
    default: return 31;
    }
}

/* Sunday is 0. A year is taken to start in March, which puts its leap day last. */
__attribute__((noinline)) static int weekday(int year, int month, int day) {
    if (month < 3) year--, month += 12;
    int days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * (month - 3) + 2) / 5 + day;
    return (days + 2) % days_in_week;
}

static const char *holiday(int month, int day) {
    switch (100 * month + day) {
    case 101: return "New Year";
    case 106: return "Epiphany";
    case 308: return "Women's Day";
    case 501: return "May Day";
    case 508: return "Liberation";
    case 624: return "Midsummer";
    case 815: return "Assumption";
    case 1003: return "Unity";
    case 1101: return "All Saints";
    case 1111: return "Armistice";
    case 1225: return "Christmas";
    case 1226: return "St Stephen";
    default: return NULL;
    }
}

int main(void) {
    int working = 0, unlucky = 0, bridges = 0;
    const char *last = "none";
    for (int year = first_year; year <= last_year; year++) {
        for (int month = 1; month <= 12; month++) {
            for (int day = 1; day <= days_in_month(year, month); day++) {
                if (weekday(year, month, day) == 0 || weekday(year, month, day) == days_in_week - 1) continue;
                if (day == 13 && weekday(year, month, day) == 5) unlucky++;
                const char *name = holiday(month, day);
                if (!name) working++;
                else if (weekday(year, month, day) == 4) bridges++, last = name;
            }
        }
    }
    printf("%d working days, %d Fridays the 13th\n", working, unlucky);
    printf("%d holidays on a Thursday, the last %s\n", bridges, last);
}
