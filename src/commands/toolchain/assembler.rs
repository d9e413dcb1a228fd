//! `callpipe as`

use std::path::Path;
use std::sync::Arc;

use callpipe_core::{Error, FileFormat, Sources};
use callpipe_driver::Role;
use callpipe_driver::gnu::{Arguments, File, Recipe, is_option, take_assembler_option};

use super::{VERSION, Words, answer, build};
use crate::console::{Failure, Status};

const HELP: &str = "Usage: callpipe as [OPTION...] [FILE]

  -o FILE                  Write the object there, instead of to a.out
  -g                       Tell debuggers the line of each instruction
  -I DIR                   Search DIR for .include and .incbin
  --target x86_64, --64    Assemble for x86-64 instead of RISC-V
  -march=ISA, -mabi=ABI    The processor and the calling convention
  -mno-relax               Do not let the linker shorten the code
  -W, --fatal-warnings     Hide warnings, or make errors of them";

pub fn run(words: &Words, sources: &Arc<Sources>) -> Status {
    let mut arguments = Arguments::new(&words.words, sources).map_err(Failure::usage)?;
    let (mut recipe, mut path) = (Recipe::new("full"), None);
    while let Some(word) = arguments.next() {
        match word.as_str() {
            "--version" => return answer(VERSION),
            "--help" => return answer(HELP),
            _ if is_option(&word) => {
                take_assembler_option(&word, &mut arguments, &mut recipe).map_err(Failure::usage)?
            }
            _ if path.is_none() => path = Some(word),
            _ => return Err(Failure::usage(Error::new("`as` takes one file at a time"))),
        }
    }
    build::show_notices(&recipe, sources);
    let file = File {
        path: path.as_deref().unwrap_or("-").into(),
        format: FileFormat::of_kind("asm-source"),
    };
    let object = build::run(
        &recipe,
        vec![file.open(sources)?],
        Role::Encoder,
        &[],
        sources,
    )?;
    object.write(recipe.output.as_deref().unwrap_or(Path::new("a.out")))?;
    Ok(0)
}
