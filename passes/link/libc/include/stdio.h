/* Input and output (C17 7.21, and POSIX). */
#ifndef _STDIO_H_
#define _STDIO_H_

#include <sys/features.h>
#define __need_NULL
#define __need_size_t
#include <stddef.h>

#ifndef ___FILE_DECLARED
#define ___FILE_DECLARED
typedef struct __file __FILE;
#endif
#ifndef _FILE_DECLARED
#define _FILE_DECLARED
typedef __FILE FILE;
#endif
typedef __INT64_TYPE__ fpos_t;

extern FILE *stdin, *stdout, *stderr;
#define stdin stdin
#define stdout stdout
#define stderr stderr

#define EOF (-1)
#define BUFSIZ 8192
#define FILENAME_MAX 4096
#define FOPEN_MAX 16
#define L_tmpnam 20
#define TMP_MAX 238328
#define _IOFBF 0
#define _IOLBF 1
#define _IONBF 2
#define SEEK_SET 0
#define SEEK_CUR 1
#define SEEK_END 2

#define __printf_like(format, first) __attribute__((__format__(__printf__, format, first)))
#define __scanf_like(format, first) __attribute__((__format__(__scanf__, format, first)))

int remove(const char *);
int rename(const char *, const char *);
FILE *tmpfile(void);
char *tmpnam(char *);

FILE *fopen(const char *__restrict, const char *__restrict);
FILE *freopen(const char *__restrict, const char *__restrict, FILE *__restrict);
int fclose(FILE *);
int fflush(FILE *);
void setbuf(FILE *__restrict, char *__restrict);
int setvbuf(FILE *__restrict, char *__restrict, int, size_t);

int printf(const char *__restrict, ...) __printf_like(1, 2);
int fprintf(FILE *__restrict, const char *__restrict, ...) __printf_like(2, 3);
int sprintf(char *__restrict, const char *__restrict, ...) __printf_like(2, 3);
int snprintf(char *__restrict, size_t, const char *__restrict, ...) __printf_like(3, 4);
int vprintf(const char *__restrict, __builtin_va_list);
int vfprintf(FILE *__restrict, const char *__restrict, __builtin_va_list);
int vsprintf(char *__restrict, const char *__restrict, __builtin_va_list);
int vsnprintf(char *__restrict, size_t, const char *__restrict, __builtin_va_list);

int scanf(const char *__restrict, ...) __scanf_like(1, 2);
int fscanf(FILE *__restrict, const char *__restrict, ...) __scanf_like(2, 3);
int sscanf(const char *__restrict, const char *__restrict, ...) __scanf_like(2, 3);
int vscanf(const char *__restrict, __builtin_va_list);
int vfscanf(FILE *__restrict, const char *__restrict, __builtin_va_list);
int vsscanf(const char *__restrict, const char *__restrict, __builtin_va_list);

int fgetc(FILE *);
int getc(FILE *);
int getchar(void);
int ungetc(int, FILE *);
char *fgets(char *__restrict, int, FILE *__restrict);
size_t fread(void *__restrict, size_t, size_t, FILE *__restrict);
/* C11 dropped it, but courses still use it to show an overflow. */
#if __ISO_C_VISIBLE < 2011 || defined __WANT_GETS
char *gets(char *);
#endif

int fputc(int, FILE *);
int putc(int, FILE *);
int putchar(int);
int fputs(const char *__restrict, FILE *__restrict);
int puts(const char *);
size_t fwrite(const void *__restrict, size_t, size_t, FILE *__restrict);

int fgetpos(FILE *__restrict, fpos_t *__restrict);
int fsetpos(FILE *, const fpos_t *);
int fseek(FILE *, long, int);
long ftell(FILE *);
void rewind(FILE *);

void clearerr(FILE *);
int feof(FILE *);
int ferror(FILE *);
void perror(const char *);

#if __POSIX_VISIBLE
#ifndef _OFF_T_DECLARED
#define _OFF_T_DECLARED
typedef __INT64_TYPE__ off_t;
#endif
#ifndef _SSIZE_T_DECLARED
#define _SSIZE_T_DECLARED
typedef __PTRDIFF_TYPE__ ssize_t;
#endif
typedef __builtin_va_list va_list;

#define P_tmpdir "/tmp"

FILE *fdopen(int, const char *);
int fileno(FILE *);
int fseeko(FILE *, off_t, int);
off_t ftello(FILE *);
FILE *popen(const char *, const char *);
int pclose(FILE *);
void flockfile(FILE *);
int ftrylockfile(FILE *);
void funlockfile(FILE *);
int getc_unlocked(FILE *);
int getchar_unlocked(void);
int putc_unlocked(int, FILE *);
int putchar_unlocked(int);
#endif

#if __POSIX_VISIBLE >= 200809
int dprintf(int, const char *__restrict, ...) __printf_like(2, 3);
int vdprintf(int, const char *__restrict, __builtin_va_list);
FILE *fmemopen(void *__restrict, size_t, const char *__restrict);
FILE *open_memstream(char **, size_t *);
ssize_t getdelim(char **__restrict, size_t *__restrict, int, FILE *__restrict);
ssize_t getline(char **__restrict, size_t *__restrict, FILE *__restrict);
#endif

#if __MISC_VISIBLE
int asprintf(char **__restrict, const char *__restrict, ...) __printf_like(2, 3);
int vasprintf(char **__restrict, const char *__restrict, __builtin_va_list);
void setbuffer(FILE *, char *, size_t);
void setlinebuf(FILE *);
#endif

#if __SSP_FORTIFY_LEVEL > 0
#include <ssp/stdio.h>
#endif

#endif
