//! The built-in suite: the programs of the folder `suite`, which appear under `<suite>`.
//!
//! Each does a small piece of real work in portable C, and prints the same on RV32 and RV64.

use std::borrow::Cow;
use std::path::Path;
use std::{fs, io};

use callpipe_core::{Mount, register};

use crate::behaviour::ExpectedOutput;
use crate::{Program, Suite};

const FOLDER: &str = "<suite>";

struct Embedded {
    name: &'static str,
    /// The path and text of each file.
    files: &'static [(&'static str, &'static str)],
    expected: &'static str,
}

macro_rules! embed {
    ($path:expr) => {
        ($path, include_str!(concat!("../suite/", $path)))
    };
}

/// A program is `NAME.c`, or the listed files of the folder `NAME`.
macro_rules! programs {
    ($($name:ident $([$($file:literal)*])?)*) => {
        &[$(Embedded {
            name: stringify!($name),
            files: programs!(@files $name $($($file)*)?),
            expected: embed!(concat!(stringify!($name), ".expected")).1,
        }),*]
    };
    (@files $name:ident) => { &[embed!(concat!(stringify!($name), ".c"))] };
    (@files $name:ident $($file:literal)+) => { &[$(embed!(concat!(stringify!($name), "/", $file))),*] };
}

const PROGRAMS: &[Embedded] = programs! {
    bignum btree calculator calendar checksums chess_moves convolution diff factorise fft
    geometry["hull.c" "main.c" "point.c" "point.h"] hash_table huffman image_colours
    image_filters job_shop["heap.c" "heap.h" "main.c"] json life lisp lz77 matrix mesh_heat
    queue_simulation raytracer recursions regex scanner search_tree sha256 shortest_paths
    sorting spanning_tree stack_machine sudoku text_tools
};

register!(Mount {
    folder: FOLDER,
    is_system: false,
    read
});

/// The path and text of every file.
fn files() -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    let own = PROGRAMS.iter().flat_map(|program| program.files);
    own.chain([&embed!("random.h")])
}

fn read(path: &str) -> Option<Cow<'static, [u8]>> {
    Some(files().find(|file| file.0 == path)?.1.as_bytes().into())
}

/// Writes the files below `root`, for another compiler.
pub(crate) fn write(root: &Path) -> io::Result<()> {
    for (path, text) in files() {
        let file = root.join(FOLDER).join(path);
        fs::create_dir_all(file.parent().unwrap_or(root))?;
        fs::write(file, text)?;
    }
    Ok(())
}

impl Suite {
    /// The suite that commands use when they are given none.
    pub fn built_in() -> Self {
        let programs = PROGRAMS.iter().map(|program| {
            let sources = program
                .files
                .iter()
                .filter(|(path, _)| path.ends_with(".c"));
            Program {
                name: program.name.into(),
                files: sources
                    .map(|(path, _)| format!("{FOLDER}/{path}").into())
                    .collect(),
                expected_output: Some(ExpectedOutput::exactly(program.expected)),
                ..Program::default()
            }
        });
        Self {
            programs: programs.collect(),
            left_out: Vec::new(),
        }
    }
}
