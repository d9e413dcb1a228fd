//! The embedded C library of callpipe.
//!
//! The library is carried as source and compiled by callpipe itself, a file at a time, when a link
//! first needs that file. Its files appear under the folder `<libc>`:
//!
//! | Folder | Holds |
//! |---|---|
//! | `include`, `c` | Our own: start-up, system calls, streams, the heap, dates, the compiler's helpers |
//! | `picolibc` | The other headers, most mathematics, wide characters, the rest of the strings |
//! | `softfloat` | The arithmetic behind `_Float128`, and behind all floats without an FPU |

mod build;
mod index;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use callpipe_asm::Object;
use callpipe_core::{Context, Mount, Name, Result, Service, Target, register};
use callpipe_link::{LibraryProvider, LibraryService, MemberForm};
use rayon::prelude::*;

pub use build::compile_member;
pub use index::{family_of, member_defining, members};

const FOLDER: &str = "<libc>";

static OWN_FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

fn read(path: &str) -> Option<Cow<'static, [u8]>> {
    let own = OWN_FILES
        .binary_search_by_key(&path, |&(path, _)| path)
        .ok()
        .map(|found| OWN_FILES[found].1);
    own.or_else(|| callpipe_libc_sources::read(path))
        .map(Cow::Borrowed)
}

register!(Mount {
    folder: FOLDER,
    is_system: true,
    read
});

/// The copyright notices and licences of the third-party code in the library.
pub fn notices() -> String {
    callpipe_libc_sources::LICENCES
        .iter()
        .map(|(project, licence)| format!("== {project} ==\n\n{licence}\n"))
        .collect()
}

struct Library {
    family: &'static str,
}

impl LibraryProvider for Library {
    fn stands_for(&self, name: &str) -> bool {
        // glibc too has long since merged the last three into `c`.
        matches!(name, "c" | "m" | "gcc" | "atomic" | "dl" | "pthread" | "rt")
    }

    fn defines(&self, symbol: Name) -> bool {
        member_defining(symbol.as_str(), self.family).is_some()
    }

    fn is_start_up(&self, symbol: Name) -> bool {
        member_defining(symbol.as_str(), self.family)
            .is_some_and(|path| path == "c/start.c" || path.ends_with("/start.S"))
    }

    fn is_helper(&self, symbol: Name) -> bool {
        const PATHS: [&str; 5] = [
            "c/runtime/",
            "softfloat/",
            "c/x86/complex_extended.c",
            "c/x86/extended.c",
            "c/x86/rounding.c",
        ];
        member_defining(symbol.as_str(), self.family).is_some_and(|path| {
            path != "c/runtime/fma.c" && PATHS.iter().any(|start| path.starts_with(start))
        })
    }

    fn members_defining(
        &self,
        symbols: &[Name],
        form: MemberForm,
        cx: &Context,
    ) -> Result<Vec<Object>> {
        let mut paths: Vec<_> = symbols
            .iter()
            .filter_map(|symbol| member_defining(symbol.as_str(), self.family))
            .collect();
        paths.sort_unstable();
        paths.dedup();
        let members: Vec<_> = paths
            .into_par_iter()
            .map(|path| build::cached_member(path, form, cx.session()))
            .collect();
        members.into_iter().collect()
    }
}

fn library(&Target { family, .. }: &Target) -> LibraryService {
    LibraryService(Box::new(Library { family }))
}

register!(Service::new(Some("riscv"), &library));
register!(Service::new(Some("x86"), &library));

/// Our headers come first, and so replace picolibc's of the same name.
fn header_folders(target: &Target) -> callpipe_c::SystemIncludes {
    let folders = [
        "include",
        &format!("picolibc/libc/machine/{}", target.family),
        "picolibc/libc/include",
    ];
    callpipe_c::SystemIncludes(
        folders
            .map(|folder| format!("{FOLDER}/{folder}").into())
            .into(),
    )
}

/// Writes the headers below `root`, for another compiler, and returns the folders to search.
pub fn write_headers(root: &Path, target: &Target) -> io::Result<Vec<PathBuf>> {
    let folders = header_folders(target).0;
    let own = OWN_FILES.iter().map(|&(path, _)| path);
    for path in own.chain(callpipe_libc_sources::paths()) {
        let whole = Path::new(FOLDER).join(path);
        if folders.iter().any(|folder| whole.starts_with(folder)) {
            let file = root.join(whole);
            fs::create_dir_all(file.parent().unwrap_or(root))?;
            fs::write(file, read(path).unwrap_or_default())?;
        }
    }
    Ok(folders.iter().map(|folder| root.join(folder)).collect())
}

register!(Service::new(Some("riscv"), &header_folders));
register!(Service::new(Some("x86"), &header_folders));
