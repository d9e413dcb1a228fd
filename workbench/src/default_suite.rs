//! The built-in suite: the programs of the folder `suite`, which appear under `<suite>`.
//!
//! Each does a small piece of real work in portable C, and prints the same on RV32 and RV64.

use std::borrow::Cow;

use callpipe_core::{Mount, register};

use crate::behaviour::ExpectedOutput;
use crate::{Program, Suite};

const FOLDER: &str = "<suite>";

macro_rules! embed {
    ($($name:ident)*) => {
        /// The name, source and expected output of each program.
        const PROGRAMS: &[(&str, &str, &str)] = &[$((
            stringify!($name),
            include_str!(concat!("../suite/", stringify!($name), ".c")),
            include_str!(concat!("../suite/", stringify!($name), ".expected")),
        ),)*];
    };
}

embed! {
    bignum btree calculator checksums chess_moves diff fft hash_table huffman json life lisp
    lz77 matrix mesh_heat queue_simulation raytracer regex sha256 shortest_paths sorting
    spanning_tree stack_machine sudoku
}

register!(Mount {
    folder: FOLDER,
    is_system: false,
    read
});

fn read(path: &str) -> Option<Cow<'static, [u8]>> {
    let text = match path.strip_suffix(".c") {
        Some(wanted) => PROGRAMS.iter().find(|(name, ..)| *name == wanted)?.1,
        None => (path == "random.h").then_some(include_str!("../suite/random.h"))?,
    };
    Some(text.as_bytes().into())
}

impl Suite {
    /// The suite that commands use when they are given none.
    pub fn built_in() -> Self {
        let programs = PROGRAMS.iter().map(|&(name, _, expected)| Program {
            name: name.into(),
            files: vec![format!("{FOLDER}/{name}.c").into()],
            expected_output: Some(ExpectedOutput::exactly(expected)),
            ..Program::default()
        });
        Self {
            programs: programs.collect(),
            left_out: Vec::new(),
        }
    }
}
