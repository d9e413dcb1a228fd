//! The third-party sources of callpipe's embedded C library: picolibc and Berkeley SoftFloat.
//!
//! None of their code is in this repository. The build script takes it from two crates that carry
//! it, and this crate depends on nothing else so that it can be packaged alone.

/// For each file in order of its path: the start and length of the path, then of the contents.
static INDEX: &[[u32; 4]] = include!(concat!(env!("OUT_DIR"), "/index.rs"));
static PATHS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/paths"));
static CONTENTS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/contents"));

/// The name and the licence text of each project, which must go with any binary that has them.
pub static LICENCES: [(&str, &str); 2] = [
    (
        "picolibc 1.8.11",
        include_str!(concat!(env!("OUT_DIR"), "/picolibc.licence")),
    ),
    (
        "Berkeley SoftFloat 3",
        include_str!(concat!(env!("OUT_DIR"), "/softfloat.licence")),
    ),
];

/// A file's text without its comments.
///
/// ```
/// use callpipe_libc_sources::read;
/// assert!(read("picolibc/libc/include/math.h").is_some() && read("softfloat/f128_add.c").is_some());
/// assert!(read("picolibc/libc").is_none());
/// ```
pub fn read(path: &str) -> Option<&'static [u8]> {
    let slice =
        |bytes: &'static [u8], start: u32, length: u32| &bytes[start as usize..][..length as usize];
    let found = INDEX.binary_search_by_key(&path.as_bytes(), |&[start, length, ..]| {
        slice(PATHS, start, length)
    });
    let [.., start, length] = INDEX[found.ok()?];
    Some(slice(CONTENTS, start, length))
}

/// The path of each file, in order.
pub fn paths() -> impl Iterator<Item = &'static str> {
    let path = |&[start, length, ..]: &[u32; 4]| &PATHS[start as usize..][..length as usize];
    INDEX
        .iter()
        .filter_map(move |entry| str::from_utf8(path(entry)).ok())
}
