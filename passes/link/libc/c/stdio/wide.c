/* Wide-character input and output (C17 7.29.2 and 7.29.3), done in the locale's multibyte
   encoding by the byte functions. */
#include "format.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <wchar.h>

int fwide(FILE *stream, int wanted) {
    HOLD(stream->lock);
    if (wanted && !(stream->flags & (WIDE_ORIENTED | BYTE_ORIENTED)))
        stream->flags |= wanted > 0 ? WIDE_ORIENTED : BYTE_ORIENTED;
    return stream->flags & WIDE_ORIENTED ? 1 : stream->flags & BYTE_ORIENTED ? -1 : 0;
}

wint_t fputwc(wchar_t character, FILE *stream) {
    char bytes[8];
    size_t count = wcrtomb(bytes, character, &(mbstate_t){0});
    fwide(stream, 1);
    return count <= sizeof bytes && fwrite(bytes, 1, count, stream) == count ? (wint_t)character : WEOF;
}

int fputws(const wchar_t *text, FILE *stream) {
    HOLD(stream->lock);
    for (; *text; text++)
        if (fputwc(*text, stream) == WEOF)
            return -1;
    return 1;
}

wint_t fgetwc(FILE *stream) {
    HOLD(stream->lock);
    mbstate_t state = {0};
    wchar_t character;
    fwide(stream, 1);
    for (int byte; (byte = NEXT_BYTE(stream)) != EOF;) {
        size_t result = mbrtowc(&character, &(char){byte}, 1, &state);
        if (result <= 1)
            return character;
        if (result == (size_t)-1) {
            stream->flags |= FAILED;
            break;
        }
    }
    return WEOF;
}

wchar_t *fgetws(wchar_t *line, int size, FILE *stream) {
    HOLD(stream->lock);
    int length = 0;
    for (wint_t next = 0; length + 1 < size && next != '\n' && (next = fgetwc(stream)) != WEOF;)
        line[length++] = next;
    if (length == 0 && size != 1)
        return NULL;
    line[length] = 0;
    return line;
}

wint_t ungetwc(wint_t character, FILE *stream) {
    HOLD(stream->lock);
    char bytes[8];
    size_t count = character == WEOF ? (size_t)-1 : wcrtomb(bytes, character, &(mbstate_t){0});
    while (count <= sizeof bytes && count > 0 && ungetc((unsigned char)bytes[count - 1], stream) != EOF)
        count--;
    return count == 0 ? character : WEOF;
}

wint_t (putwc)(wchar_t character, FILE *stream) { return fputwc(character, stream); }
wint_t (putwchar)(wchar_t character) { return fputwc(character, stdout); }
wint_t (getwc)(FILE *stream) { return fgetwc(stream); }
wint_t (getwchar)(void) { return fgetwc(stdin); }

/* A multibyte copy of the text, or NULL. */
static char *to_multibyte(const wchar_t *text) {
    size_t length = wcstombs(NULL, text, 0);
    char *copy = length == (size_t)-1 ? NULL : malloc(length + 1);
    if (copy)
        wcstombs(copy, text, length + 1);
    return copy;
}

int vfwprintf(FILE *stream, const wchar_t *format, va_list arguments) {
    char *narrow = to_multibyte(format);
    int count = narrow ? __format(stream, narrow, arguments, 1) : -1;
    fwide(stream, 1);
    free(narrow);
    return count;
}

int vswprintf(wchar_t *text, size_t size, const wchar_t *format, va_list arguments) {
    char *bytes;
    size_t length;
    FILE *stream = size ? open_memstream(&bytes, &length) : NULL;
    if (!stream)
        return -1;
    int count = vfwprintf(stream, format, arguments);
    count |= fclose(stream);
    size_t stored = mbstowcs(text, bytes, size - 1);
    text[stored < size ? stored : 0] = 0;
    free(bytes);
    return count >= 0 && (size_t)count < size ? count : -1;
}

int vfwscanf(FILE *stream, const wchar_t *format, va_list arguments) {
    char *narrow = to_multibyte(format);
    int count = narrow ? vfscanf(stream, narrow, arguments) : EOF;
    fwide(stream, 1);
    free(narrow);
    return count;
}

int vswscanf(const wchar_t *text, const wchar_t *format, va_list arguments) {
    char *narrow_text = to_multibyte(text), *narrow_format = to_multibyte(format);
    int count = narrow_text && narrow_format ? vsscanf(narrow_text, narrow_format, arguments) : EOF;
    free(narrow_text);
    free(narrow_format);
    return count;
}

int vwprintf(const wchar_t *format, va_list arguments) { return vfwprintf(stdout, format, arguments); }
int vwscanf(const wchar_t *format, va_list arguments) { return vfwscanf(stdin, format, arguments); }
int wprintf(const wchar_t *format, ...) { WITH_ARGUMENTS(vfwprintf(stdout, format, arguments)) }
int fwprintf(FILE *stream, const wchar_t *format, ...) { WITH_ARGUMENTS(vfwprintf(stream, format, arguments)) }
int swprintf(wchar_t *text, size_t size, const wchar_t *format, ...) { WITH_ARGUMENTS(vswprintf(text, size, format, arguments)) }
int wscanf(const wchar_t *format, ...) { WITH_ARGUMENTS(vfwscanf(stdin, format, arguments)) }
int fwscanf(FILE *stream, const wchar_t *format, ...) { WITH_ARGUMENTS(vfwscanf(stream, format, arguments)) }
int swscanf(const wchar_t *text, const wchar_t *format, ...) { WITH_ARGUMENTS(vswscanf(text, format, arguments)) }
