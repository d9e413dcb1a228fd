/* BSD's messages, which begin with the program's name. Those without an `x` add the text for errno. */
#ifndef _ERR_H_
#define _ERR_H_

void warn(const char *, ...) __attribute__((__format__(__printf__, 1, 2)));
void warnx(const char *, ...) __attribute__((__format__(__printf__, 1, 2)));
void vwarn(const char *, __builtin_va_list);
void vwarnx(const char *, __builtin_va_list);
void err(int, const char *, ...) __attribute__((__noreturn__, __format__(__printf__, 2, 3)));
void errx(int, const char *, ...) __attribute__((__noreturn__, __format__(__printf__, 2, 3)));
void verr(int, const char *, __builtin_va_list) __attribute__((__noreturn__));
void verrx(int, const char *, __builtin_va_list) __attribute__((__noreturn__));

#endif
