//! The lists of functions that run before `main` and after it.
//!
//! | Section | Runs | A number after the name is |
//! |---|---|---|
//! | `.init_array` | from first to last | the priority, and the lowest runs first |
//! | `.fini_array` | from last to first | the priority, and the lowest runs last |
//! | `.ctors`, `.dtors` | the other way round | 65535 minus the priority |
//!
//! Start-up code knows only the first two. As in GNU ld, the older two are turned into those.

use std::path::Path;

use callpipe_asm::{Object, SectionName};
use callpipe_core::Name;

const LISTS: [&str; 3] = [".preinit_array", ".init_array", ".fini_array"];
const OLD_LISTS: [(&str, &str); 2] = [(".ctors", ".init_array"), (".dtors", ".fini_array")];

/// What follows `stem` in `name`, which is nothing or starts with a dot.
pub(crate) fn suffix<'a>(name: &'a str, stem: &str) -> Option<&'a str> {
    let rest = name.strip_prefix(stem)?;
    (rest.is_empty() || rest.starts_with('.')).then_some(rest)
}

/// Whether a section is a part of one of the lists, whatever type it has been given.
pub(crate) fn is_list(name: Name) -> bool {
    LISTS
        .iter()
        .any(|list| suffix(name.as_str(), list).is_some())
}

/// The number in a name such as `.init_array.00101`. Constructors without one run last.
pub(crate) fn priority(name: Name) -> u32 {
    let digits = name.as_str().rsplit('.').next().unwrap_or_default();
    digits.parse().unwrap_or(u32::MAX)
}

/// Turns the object's `.ctors` and `.dtors` into parts of the newer lists.
pub(crate) fn modernize(object: &mut Object) {
    let word = if object.machine.is_64_bit { 8 } else { 4 };
    for section in &mut object.sections {
        let old = section.name.name;
        let is_old = |(stem, _): &(&str, &str)| suffix(old.as_str(), stem).is_some();
        let Some((_, list)) = OLD_LISTS.into_iter().find(is_old) else {
            continue;
        };
        if marks_the_ends(object.name) {
            return;
        }
        let name = match u16::try_from(priority(old)) {
            Ok(number) => format!("{list}.{:05}", u16::MAX - number),
            Err(_) => list.into(),
        };
        if section.name.is_zero_filled() || !section.size.is_multiple_of(word) {
            continue;
        }
        section.name = SectionName {
            group: section.name.group,
            ..SectionName::standard(&name)
        };
        section.bytes = section
            .bytes
            .rchunks(word as usize)
            .flatten()
            .copied()
            .collect();
        for relocation in &mut section.relocations {
            relocation.offset = (section.size - relocation.offset).saturating_sub(word);
        }
        section.relocations.reverse();
    }
}

/// In an old gcc's start files, the sections hold marks for the two ends rather than functions.
fn marks_the_ends(file: Name) -> bool {
    let name = Path::new(file.as_str()).file_name().unwrap_or_default();
    let name = name.to_string_lossy();
    name.starts_with("crtbegin") || name.starts_with("crtend")
}
