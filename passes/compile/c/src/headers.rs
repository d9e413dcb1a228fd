//! The headers that belong to the compiler, and which standard header declares what.

use callpipe_core::{Mount, register};

pub(crate) const FOLDER: &str = "<callpipe>";

macro_rules! embedded {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../include/", $name)))),*] };
}

const HEADERS: &[(&str, &[u8])] = embedded![
    "float.h",
    "iso646.h",
    "limits.h",
    "stdalign.h",
    "stdarg.h",
    "stdatomic.h",
    "stdbool.h",
    "stdckdint.h",
    "stddef.h",
    "stdint.h",
    "stdnoreturn.h",
    "tgmath.h"
];

register!(Mount {
    folder: FOLDER,
    is_system: true,
    read: |path| HEADERS
        .iter()
        .find(|(name, _)| *name == path)
        .map(|&(_, bytes)| bytes.into()),
});

/// The names that beginners most often use without their header.
const DECLARED_IN: &[(&str, &str)] = &[
    (
        "stdio.h",
        "printf fprintf sprintf snprintf scanf fscanf sscanf puts putchar getchar fgets fputs fgetc fputc fopen fclose fread fwrite fflush perror FILE EOF stdin stdout stderr",
    ),
    (
        "stdlib.h",
        "malloc calloc realloc free exit abort atoi atol atof strtol strtod abs qsort bsearch rand srand getenv system EXIT_SUCCESS EXIT_FAILURE RAND_MAX",
    ),
    (
        "string.h",
        "strlen strcmp strncmp strcpy strncpy strcat strncat strchr strrchr strstr strtok strdup strerror memcpy memmove memset memcmp",
    ),
    (
        "math.h",
        "sqrt pow sin cos tan exp log log10 fabs floor ceil round fmod M_PI INFINITY NAN",
    ),
    (
        "ctype.h",
        "isalpha isdigit isalnum isspace isupper islower ispunct toupper tolower",
    ),
    ("stddef.h", "NULL size_t ptrdiff_t wchar_t offsetof"),
    ("stdbool.h", "bool true false"),
    (
        "stdint.h",
        "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t SIZE_MAX",
    ),
    (
        "limits.h",
        "INT_MAX INT_MIN UINT_MAX LONG_MAX LONG_MIN CHAR_BIT",
    ),
    ("stdarg.h", "va_list va_start va_arg va_end"),
    ("assert.h", "assert static_assert"),
    ("errno.h", "errno"),
    ("time.h", "time clock time_t clock_t CLOCKS_PER_SEC"),
    ("unistd.h", "read write close sleep"),
];

pub(crate) fn standard_names<'a>() -> impl Iterator<Item = &'a str> {
    DECLARED_IN
        .iter()
        .map(|&(header, _)| header)
        .chain(HEADERS.iter().map(|&(name, _)| name))
}

/// Says which header to include, if `name` is a well-known part of the standard library.
pub(crate) fn include_advice(name: &str) -> Option<String> {
    let (header, _) = DECLARED_IN
        .iter()
        .find(|(_, names)| names.split(' ').any(|known| known == name))?;
    Some(format!(
        "`{name}` comes from the standard library: add `#include <{header}>`"
    ))
}
