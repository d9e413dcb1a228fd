//! The embedded C library as a shared object.
//!
//! A dynamic program and its libraries must share one heap, one `errno` and one `stdout`, and a
//! library that is replaced may use functions that the program has never heard of. So none of them
//! holds the C library. The loader links it when the program starts, from just the members that
//! they need by then, and the linker does the same to learn what each symbol is.
//!
//! Where the system's loader does the loading, none of this applies. The executable then holds the
//! members that it and its libraries need, and exports them.

use callpipe_asm::Binding;
use callpipe_asm::object::Definition;
use callpipe_core::{Context, Name, Pass, Result};
use rustc_hash::FxHashSet;

use crate::{LibraryService, LinkInput, LinkOptions, LinkShared, MemberForm, SharedObject};

/// The name by which programs ask for the library.
pub const SONAME: &str = "callpipe-libc.so";

/// The name by which programs ask for the pass `load`, where others name `ld.so`.
pub const LOADER: &str = "callpipe-load";

/// Links the members that define `wanted`, with those that they need and that `is_defined` denies.
pub fn shared_object(
    mut wanted: Vec<Name>,
    is_defined: &dyn Fn(Name) -> bool,
    cx: &Context,
) -> Result<SharedObject> {
    let library = &cx.target().service::<LibraryService>()?.0;
    let (mut members, mut seen, mut defined) =
        (Vec::new(), FxHashSet::default(), FxHashSet::default());
    let form = MemberForm {
        is_position_independent: true,
        is_threaded: (wanted.iter())
            .any(|name| MemberForm::SIGNS_OF_THREADS.contains(&name.as_str())),
        ..Default::default()
    };
    while !wanted.is_empty() {
        for member in library.members_defining(&std::mem::take(&mut wanted), form, cx)? {
            if !seen.insert(member.name) {
                continue;
            }
            for symbol in &member.symbols {
                match (symbol.global_name(), symbol.definition, symbol.binding) {
                    (None, ..) | (_, Definition::Undefined, Binding::Weak) => {}
                    (Some(name), Definition::Undefined, _) => wanted.push(name),
                    (Some(name), ..) => _ = defined.insert(name),
                }
            }
            members.push(LinkInput::Object(member));
        }
        wanted.retain(|&name| !defined.contains(&name) && !is_defined(name));
    }
    let options = LinkOptions {
        embedded_library: false,
        soname: Some(SONAME.into()),
        ..LinkOptions::default()
    };
    let mut linked = LinkShared::run(members, &options, cx)?;
    linked.file.name = SONAME.into();
    Ok(linked)
}
