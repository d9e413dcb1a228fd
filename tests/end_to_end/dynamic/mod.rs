//! Position-independent code, shared objects and loading, on our machine and beside GNU's tools.

mod embedded;
mod failures;
mod glibc;

use std::fs;
use std::process::Command;

use callpipe_core::testing::peer;

use crate::{Folder, Ran, run, support};

const SYSROOT: &str = "/usr/riscv64-linux-gnu";

pub const EXPECTED: &str =
    "library starts\n35 10 12 9 8 500 4 -1 13 6 2 8\ncircle 1 1\nlibrary stops\n";

/// A folder with the project in `tests/programs/dynamic`, and these files.
pub fn project(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with(files);
    for entry in fs::read_dir(support::program("dynamic")).unwrap().flatten() {
        fs::copy(entry.path(), folder.path("").join(entry.file_name())).unwrap();
    }
    folder
}

fn has_gnu_tools() -> bool {
    peer(support::GCC).is_some() && peer("qemu-riscv64").is_some()
}

impl Folder {
    /// Runs a command whose words blanks separate. `cc` is ours, `sys-cc` is ours with glibc,
    /// `x86-cc` is ours with the host's glibc, and `gnu-NAME` is GNU's cross tool.
    pub fn tool(&self, line: &str) -> Ran {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let mut command = match name {
            "sys-cc" => return self.callpipe(&format!("cc --sysroot {SYSROOT} {arguments}")),
            "x86-cc" => return self.callpipe(&format!("cc -m64 --sysroot / {arguments}")),
            "cc" | "as" | "ld" | "ar" | "run" | "show" => return self.callpipe(line),
            _ => Command::new(name.replace("gnu-", "riscv64-linux-gnu-")),
        };
        let callpipe = support::callpipe();
        command.envs(
            callpipe
                .get_envs()
                .map(|(name, value)| (name, value.unwrap())),
        );
        run(command
            .args(arguments.split_whitespace())
            .current_dir(self.path("")))
    }

    /// Runs commands that must succeed and say nothing.
    #[track_caller]
    pub fn build(&self, lines: &[&str]) {
        for line in lines {
            let ran = self.tool(line);
            assert!(
                ran.status == 0 && ran.errors.is_empty(),
                "{line}\n{}",
                ran.errors
            );
        }
    }

    /// What a program for glibc prints, which must be the same under QEMU and on our machine.
    #[track_caller]
    fn output_with_glibc(&self, program: &str) -> String {
        let output = self
            .tool(&format!("qemu-riscv64 -L {SYSROOT} {program}"))
            .success();
        assert_eq!(
            self.callpipe(&format!("run fast {program} --sysroot {SYSROOT}"))
                .success(),
            output
        );
        output
    }
}
