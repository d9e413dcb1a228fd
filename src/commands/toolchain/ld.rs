//! `callpipe ld`, and the linking that `cc` ends with.

use std::path::Path;
use std::sync::Arc;

use callpipe_core::{Error, Observer, Sources};
use callpipe_driver::gnu::{Arguments, Link, Recipe};
use callpipe_driver::{Role, Sysroot};

use super::{VERSION, Words, answer, build};
use crate::console::{Failure, Status};

const HELP: &str = "Usage: callpipe ld [OPTION...] FILE...

  -o FILE                     Write the output there, instead of to a.out
  -L DIR, -l NAME             Link libNAME.so or .a; -lc is the embedded library unless a folder has one
  --sysroot DIR               Search that system's folders too
  -e SYMBOL                   Start there, instead of at _start
  -m elf32lriscv, elf_x86_64  Name the target, which is otherwise that of the first object
  -T FILE, --defsym NAME=VALUE  Follow a linker script; define a symbol
  -Ttext ADDRESS, -Tdata ADDRESS  Put the code or the variables there
  -r                          Make an object that can be linked again
  -Map FILE                   Write the link map
  -shared, -pie, -static      Make a shared library, or a movable or a static executable
  -soname NAME, -rpath DIR    Name the library; say where the loader is to look for others
  --version-script FILE       Choose the symbols to export
  --as-needed                 Leave out the shared libraries that nothing uses
  -u SYMBOL, --wrap SYMBOL    Keep a symbol; send its uses to __wrap_SYMBOL
  -s, -S                      Leave out the symbols, or just the debugging information
  --whole-archive             Link every member of the archives up to --no-whole-archive
  --no-gc-sections            Keep what the program cannot reach
  --no-relax                  Do not shorten calls and accesses to data

callpipe ld: supported targets: elf64-littleriscv elf32-littleriscv elf64-x86-64";

/// libtool and Meson accept only a linker that mentions GNU.
const COMPATIBILITY: &str = "(takes the options of GNU ld)";

pub fn run(words: &Words, sources: &Arc<Sources>) -> Status {
    let mut arguments = Arguments::new(&words.words, sources).map_err(Failure::usage)?;
    let (mut recipe, mut link) = (Recipe::new("full"), Link::default());
    while let Some(word) = arguments.next() {
        match word.as_str() {
            "--help" => return answer(HELP),
            _ => link
                .take(&word, &mut arguments, &mut recipe)
                .map_err(Failure::usage)?,
        }
    }
    let sysroot = link
        .find_sysroot(&recipe, sources)
        .map_err(Failure::usage)?;
    run_link(&link, &mut recipe, sysroot.as_ref(), &[], sources)
}

pub(super) fn run_link(
    link: &Link,
    recipe: &mut Recipe,
    sysroot: Option<&Sysroot>,
    observers: &[&dyn Observer],
    sources: &Arc<Sources>,
) -> Status {
    if link.asks_version || link.shows_version {
        answer(&format!("{VERSION} {COMPATIBILITY}"))?;
        if link.asks_version || link.files().next().is_none() {
            return Ok(0);
        }
    }
    build::show_notices(recipe, sources);
    let inputs = link.inputs(recipe, sysroot, sources)?;
    recipe.infer_target(&inputs);
    if inputs.is_empty() {
        return Err(Failure::usage(Error::new("there are no input files")));
    }
    let made = build::run(recipe, inputs, Role::Linker, observers, sources)?;
    if let Some(path) = &link.map {
        let map = made.artifact.view(&made.session);
        build::write(path, map.as_bytes(), false, sources)?;
    }
    made.write(recipe.output.as_deref().unwrap_or(Path::new("a.out")))?;
    // The process is about to end, and freeing a large artifact takes time.
    std::mem::forget(made);
    Ok(0)
}
