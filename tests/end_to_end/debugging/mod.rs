//! Debug information, the GDB server, traces, profiles and Ctrl-C.

mod gdb;
mod tables;
mod watching;

use std::process::Command;

use callpipe_core::testing::peer;

use crate::{Folder, Ran, run};

/// A variable of every kind. Line 32 is in the innermost block.
const VARIABLES: &str = include_str!("variables.c");

/// It crashes at line 7, within two inlined calls in a function with a late prologue.
const INLINED: &str = include_str!("inlined.c");

impl Folder {
    /// Runs another tool here, if it is installed. Blanks separate the arguments.
    fn peer(&self, line: &str) -> Option<Ran> {
        let mut words = line.split_whitespace();
        let mut command = Command::new(peer(words.next()?)?);
        Some(run(command.args(words).current_dir(self.path(""))))
    }
}
