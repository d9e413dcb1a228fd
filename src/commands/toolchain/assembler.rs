//! `callpipe as`

use std::path::Path;
use std::sync::Arc;

use callpipe_core::{Error, FileFormat, Result, Sources};

use super::arguments::{Arguments, Words, is_among, is_option, unsupported};
use super::recipe::{File, Recipe};
use super::{VERSION, answer};
use crate::console::{Failure, Status};

const HELP: &str = "Usage: callpipe as [OPTION...] [FILE]

  -o FILE                  Write the object there, instead of to a.out
  -g                       Tell debuggers the line of each instruction
  -I DIR                   Search DIR for .include and .incbin
  --target x86_64, --64    Assemble for x86-64 instead of RISC-V
  -march=ISA, -mabi=ABI    The processor and the calling convention
  -mno-relax               Do not let the linker shorten the code
  -W, --fatal-warnings     Hide warnings, or make errors of them";

/// These ask for what happens anyway.
const ALWAYS_SO: &str = "--noexecstack --traditional-format -mlittle-endian -misa-spec=*";

pub fn run(words: &Words, sources: &Arc<Sources>) -> Status {
    let mut arguments = Arguments::new(&words.words, sources).map_err(Failure::usage)?;
    let (mut recipe, mut path) = (Recipe::new("full"), None);
    while let Some(word) = arguments.next() {
        match word.as_str() {
            "--version" => return answer(VERSION),
            "--help" => return answer(HELP),
            _ if is_option(&word) => {
                take(&word, &mut arguments, &mut recipe).map_err(Failure::usage)?
            }
            _ if path.is_none() => path = Some(word),
            _ => return Err(Failure::usage(Error::new("`as` takes one file at a time"))),
        }
    }
    recipe.warnings.show_notices(sources);
    let file = File {
        path: path.as_deref().unwrap_or("-").into(),
        format: FileFormat::of_kind("asm-source"),
    };
    let object = recipe.run(vec![file.open(sources)?], "asm-pass2", &[], sources)?;
    object.write(recipe.output.as_deref().unwrap_or(Path::new("a.out")))?;
    Ok(0)
}

/// Takes one option of the assembler, whether from its own command line or from `cc -Wa,`.
pub(super) fn take(word: &str, rest: &mut Arguments, recipe: &mut Recipe) -> Result<()> {
    match word {
        "-W" | "--no-warn" => recipe.warnings.are_hidden = true,
        "-fpic" | "-fPIC" | "-fno-pic" => recipe.set("asm-pass1", "pic", word != "-fno-pic"),
        _ if is_among(word, "-g --gen-debug --gdwarf* -gdwarf*") => {
            recipe.has_debug_information = true
        }
        _ if is_among(word, ALWAYS_SO) || recipe.take(word, rest)? => {}
        _ => {
            let folder = rest.value(word, "-I")?.ok_or_else(|| unsupported(word))?;
            recipe.append("parse-asm", "include", folder);
        }
    }
    Ok(())
}
