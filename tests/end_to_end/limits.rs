//! Surroundings that autograders and shells make: a limit on address space, and closed streams.

use std::process::Command;

use crate::{Folder, Ran, run, support};

/// Runs a shell's script, in which `$0` is callpipe.
fn in_shell(folder: &Folder, script: &str) -> Ran {
    let callpipe = support::callpipe();
    let variables = callpipe.get_envs();
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(callpipe.get_program());
    shell.envs(variables.filter_map(|(key, value)| Some((key, value?))));
    run(shell.current_dir(folder.path("")))
}

#[test]
#[cfg(target_os = "linux")]
fn programs_run_under_a_limit_on_address_space() {
    let folder = Folder::with(&[
        (
            "fill.c",
            "#include <stdio.h>\n#include <stdlib.h>
            int main(void) {
                int count = 0;
                for (volatile char *block; (block = malloc(64 << 20)); count++)
                    block[12345] = 1;
                printf(\"%d\\n\", count > 8 && count < 32);
            }",
        ),
        (
            "overrun.c",
            "#include <stdlib.h>
            int main(void) { char *block = malloc(3 << 20); return block[3 << 20]; }",
        ),
        (
            "wild.c",
            "int main(void) {
                for (volatile char *next = __builtin_alloca(1);; next -= 64) *next;
            }",
        ),
    ]);
    let limited = |command| in_shell(&folder, &format!("ulimit -v 2000000; exec $0 {command}"));
    for command in ["run full -j 32 fill.c", "run fast --target riscv32 fill.c"] {
        assert_eq!(limited(command).success(), "1\n");
    }
    limited("run checked overrun.c").fails(134, &["overrun.c:2"]);
    limited("run full wild.c").fails(139, &["segmentation fault"]);
    assert_eq!(limited("run venus").success(), "sum = 42\n");
}

#[test]
fn nobody_need_read_standard_error() {
    let folder = Folder::with(&[("a.c", "int main(void) { return 3; }")]);
    for (command, status) in [
        ("verify fast a.c", 0),
        ("cc -v", 0),
        ("run fast a.c --trace", 141),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut callpipe = support::callpipe();
        callpipe.args(command.split(' ')).stderr(writer);
        let ran = run(callpipe.current_dir(folder.path("")));
        assert_eq!(ran.status, status, "{command}");
    }
}

/// Root could remove the folders whatever their modes, but not whatever their depth.
#[test]
fn the_private_tmp_is_removed_whatever_it_holds() {
    let source = "#include <sys/stat.h>\n#include <unistd.h>
        int main(void) {
            chdir(\"/tmp\");
            for (int depth = 0; depth < 100; depth++)
                if (mkdir(\"0\", 0700) || chdir(\"0\") || chmod(\"..\", 0500)) return 1;
        }";
    let folder = Folder::with(&[("work/a.c", source), ("host/kept", "")]);
    let script = "export TMPDIR=$PWD/host; ulimit -n 64; cd work; $0 run fast a.c && ls ../host";
    assert_eq!(in_shell(&folder, script).success(), "kept\n");
}
