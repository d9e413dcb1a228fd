//! Scripted runs of GDB, against our server and against QEMU's.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use callpipe_core::testing::peer;

use super::{INLINED, VARIABLES};
use crate::support::callpipe;
use crate::{Folder, assert_has, run};

const GDB: &str = "gdb-multiarch";

/// Starts `callpipe run ARGUMENTS --gdb 0`, and returns the address at which it waits.
fn serve(folder: &Folder, arguments: &str) -> (Child, String) {
    let mut command = callpipe();
    command
        .arg("run")
        .args(arguments.split_whitespace())
        .args(["--gdb", "0"]);
    command
        .current_dir(folder.path(""))
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let mut line = String::new();
    BufReader::new(server.stderr.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    let address = line
        .split_once("target remote ")
        .unwrap_or_else(|| panic!("{line}"))
        .1;
    (server, address.trim_end().trim_end_matches('\'').into())
}

/// What GDB prints for commands that `;` separates.
fn script(folder: &Folder, commands: &str) -> String {
    let mut gdb = Command::new(peer(GDB).unwrap());
    gdb.args(["-q", "-nx", "-batch"])
        .current_dir(folder.path(""));
    gdb.args(
        commands
            .split(';')
            .flat_map(|command| ["-ex", command.trim()]),
    );
    let ran = run(&mut gdb);
    ran.output + &ran.errors
}

/// Debugs a run. Gives what GDB printed, and callpipe's exit status.
fn debug(source: &str, arguments: &str, commands: &str) -> Option<(String, i32)> {
    peer(GDB)?;
    let folder = Folder::with(&[(arguments.split(' ').nth(1).unwrap(), source)]);
    let (server, address) = serve(&folder, arguments);
    let printed = script(&folder, &format!("target remote {address}; {commands}"));
    Some((
        printed,
        server.wait_with_output().unwrap().status.code().unwrap(),
    ))
}

#[test]
fn vector_registers_are_read_and_written() {
    let source = ".globl _start\n_start: vsetivli zero, 3, e32, m1, ta, ma\nvid.v v8\n\
                  vmv.x.s a0, v8\nli a7, 93\necall\n";
    let arguments = "fast a.s --march rv64gcv --set execute.vlen=512";
    let commands = "stepi 2; print $v8.w; print $vl; set var $v8.w[0] = 9; continue";
    if let Some((printed, status)) = debug(source, arguments, commands) {
        assert_has(&printed, &["= {0, 1, 2, 0 <repeats 13 times>}", "$2 = 3"]);
        assert_eq!(status, 9);
    }
}

const SHOW_VARIABLES: &str = "break a.c:32; continue; backtrace; info args; info locals; \
    print grid; print *first.next; print mine; print shadowed; whatis at; ptype struct flags; \
    print (long)&aligned % 64 + 1000; up 2; print large[1] + depth; print shadowed + 10";

fn check_variables(printed: &str) {
    let expected = [
        "Breakpoint 1, leaf (at=..., big=..., scale=1.5, letter=113 'q', n=3) at a.c:32",
        "32\t            calls += shadowed;",
        "in middle (depth=0) at a.c:44",
        "in middle (depth=1) at a.c:43",
        "in main () at a.c:48",
        "at = {x = 3, y = 4}",
        "big = {values = {1, 2, 3, 4, 5, 6}}",
        "shadowed = 3\nshadowed = 2\ncalls = 41",
        "flags = {low = 5, negative = -3, on = true, wide = -123456789012, {inner = 9}}",
        "word = {word = 67305985, bytes = \"\\001\\002\\003\\004\"}",
        "colour = BLUE\naligned = 64",
        "table = {{0, 0}, {1, 10}, {2, 20}}",
        "<puts>\nz = 2.5 + 0i\nprecise = 0.25",
        "$1 = {{1, 2, 3}, {4, 5, 6.5}}",
        "\"last\"}\n$3 = 77\n$4 = 3\ntype = point_t",
        "int negative : 5;",
        "$5 = 1000",
        "$6 = 2\n$7 = 11",
    ];
    assert_has(printed, &expected);
    assert!(!printed.contains("\ni = "), "{printed}");
}

#[test]
fn every_variable_of_an_unoptimised_program_prints() {
    for target in ["riscv64", "riscv32"] {
        let arguments = format!("fast a.c --target {target}");
        if let Some((printed, status)) = debug(VARIABLES, &arguments, SHOW_VARIABLES) {
            check_variables(&printed);
            assert_eq!(status, 0, "the program goes on when GDB has left");
        }
    }
}

#[test]
fn qemu_can_serve_our_executables_and_those_of_gnu_tools() {
    let (Some(qemu), Some(_)) = (peer("qemu-riscv64"), peer(GDB)) else {
        return;
    };
    let folder = Folder::with(&[("a.c", VARIABLES)]);
    folder.callpipe("cc -g a.c -o ours").success();
    folder.callpipe("cc -g a.c -c").success();
    folder.callpipe("cc -g a.c -S").success();
    for line in ["a.o -o linked", "a.s -o assembled"] {
        let Some(ran) = folder.peer(&format!("riscv64-linux-gnu-gcc -static {line}")) else {
            return;
        };
        ran.success();
    }
    for program in ["ours", "linked", "assembled"] {
        let socket = format!("{program}.socket");
        let mut server = Command::new(&qemu);
        server
            .args(["-g", &socket, program])
            .current_dir(folder.path(""));
        let mut server = server.stdout(Stdio::null()).spawn().unwrap();
        while !folder.path(&socket).exists() && server.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        let commands = format!("file {program}; target remote {socket}; {SHOW_VARIABLES}");
        let printed = script(&folder, &commands);
        server.kill().and_then(|()| server.wait()).unwrap();
        check_variables(&printed);
    }
}

#[test]
fn an_optimised_crash_has_its_inlined_frames_and_no_stale_values() {
    let commands = "continue; backtrace; print seen; print k; continue";
    if let Some((printed, status)) = debug(INLINED, "full a.c", commands) {
        let expected = [
            "received signal SIGSEGV",
            "inner (p=<optimized out>, k=<optimized out>) at a.c:7",
            "#1  outer (p=<optimized out>, k=<optimized out>) at a.c:9",
            "#2  wrapped (p=<optimized out>, n=<optimized out>) at a.c:13",
            ") at a.c:16",
            "$1 = 1\n$2 = <optimized out>",
            "terminated with signal SIGSEGV",
        ];
        assert_has(&printed, &expected);
        assert_eq!(status, 139);
    }
}

#[test]
fn stepping_watchpoints_calls_and_changes() {
    let source = "int total;
        static int twice(int n) {
            switch (n) { case 4: return 1; case 5: return 0; case 6: case 7: case 9: return n; } return 2 * n;
        }
        int main(void) {
            int step = 3;
            total = twice(step);
            total += step;
            return total;
        }";
    let commands = "break main; continue; next; step; finish; watch total; continue; \
        set var step = 30; print twice(21); continue; delete; continue";
    if let Some((printed, status)) = debug(source, "fast a.c", commands) {
        let expected = [
            "main () at a.c:6",
            "twice (n=3) at a.c:3",
            "Value returned is $1 = 6",
            "Old value = 0\nNew value = 6\nmain () at a.c:8",
            "$2 = 42",
            "Old value = 6\nNew value = 36",
        ];
        assert_has(&printed, &expected);
        assert_eq!(status, 36);
    }
}

#[test]
fn a_backtrace_passes_through_the_c_library() {
    let source = "#include <assert.h>
        #include <stdlib.h>
        static int order(const void *a, const void *b) { assert(a == b); return 0; }
        int main(void) {
            int numbers[] = { 2, 1 };
            qsort(numbers, 2, sizeof(int), order);
        }";
    if let Some((printed, status)) = debug(source, "fast a.c", "continue; backtrace; kill") {
        assert_has(
            &printed,
            &["SIGABRT", ") at a.c:3", "in main () at a.c:6", ") killed]"],
        );
        assert_eq!(status, 134);
    }
}

#[test]
fn assembly_is_debugged_by_its_own_lines() {
    let source = ".globl main\nmain:\n  li a0, 4\n  addi a0, a0, 1\n  ret\n";
    let commands = "break a.s:4; continue; print $a0; next; set $a0 = 9; continue";
    if let Some((printed, status)) = debug(source, "fast a.s", commands) {
        assert_has(&printed, &["at a.s:4", "$1 = 4", "5\t  ret"]);
        assert_eq!(status, 9);
    }
}

#[test]
fn the_server_can_be_interrupted_and_opens_no_file_of_the_host() {
    let folder = Folder::with(&[("a.c", "int main(void) { for (;;); }")]);
    let (server, address) = serve(&folder, "fast a.c");
    assert!(address.starts_with("127.0.0.1:"));
    let mut connection = TcpStream::connect(address).unwrap();
    let mut ask = |packet: &str, then: &str| {
        let sum = packet.bytes().fold(0u8, u8::wrapping_add);
        write!(connection, "${packet}#{sum:02x}{then}").unwrap();
        let mut reply = Vec::new();
        while reply.len() < 3 || reply[reply.len() - 3] != b'#' {
            let mut byte = [0];
            connection.read_exact(&mut byte).unwrap();
            reply.extend(byte);
        }
        String::from_utf8(reply).unwrap()
    };
    assert_has(&ask("c", "\x03"), &["$S02"]);
    let path = folder.path("a.c").display().to_string();
    let path = String::from_iter(path.bytes().map(|byte| format!("{byte:02x}")));
    assert_has(&ask(&format!("vFile:open:{path},0,0"), ""), &["$F-1,02"]);
    drop(connection);
    assert_eq!(server.wait_with_output().unwrap().status.code(), Some(137));
}

/// At each instruction of the first functions of `values.c`, its line and the variables that GDB shows.
fn stops(pipeline: &str) -> Option<Vec<(String, BTreeSet<String>)>> {
    peer(GDB)?;
    let commands = "break main\ncontinue\nwhile $_any_caller_is(\"main\", 3)\n\
        echo @\nbacktrace 1\ninfo args\ninfo locals\n\
        if $_caller_is(\"use\", 0)\necho @\nup\ninfo args\ninfo locals\nend\nstepi\nend\nkill\n";
    let folder = Folder::with(&[("a.c", include_str!("values.c")), ("steps", commands)]);
    let (mut server, address) = serve(&folder, &format!("{pipeline} a.c"));
    let printed = script(&folder, &format!("target remote {address}; source steps"));
    server.wait().unwrap();
    let stop = |text: &str| {
        let line = text.split_once("a.c:")?.1.lines().next()?.to_owned();
        let is_variable = |it: &&str| {
            it.split(' ').nth(1) == Some("=") && !it.contains(['<', '\t']) && !it.contains("0x")
        };
        Some((
            line,
            text.lines().filter(is_variable).map(String::from).collect(),
        ))
    };
    Some(printed.split('@').skip(1).filter_map(stop).collect())
}

#[test]
fn optimised_code_shows_only_values_that_the_source_has() {
    let Some(truth) = stops("fast") else { return };
    for (pipeline, least_percent) in [("debug", 50), ("full", 30), ("small", 30), ("peak", 30)] {
        let stops = stops(pipeline).unwrap();
        for (line, shown) in &stops {
            let agrees = |it: &(String, BTreeSet<String>)| it.0 == *line && shown.is_subset(&it.1);
            assert!(
                shown.is_empty() || truth.iter().any(agrees),
                "{pipeline}, line {line}: {shown:?}"
            );
        }
        let mean = |all: &[(String, BTreeSet<String>)]| {
            100 * all.iter().map(|it| it.1.len()).sum::<usize>() / all.len()
        };
        let percent = 100 * mean(&stops) / mean(&truth);
        assert!(
            percent >= least_percent,
            "{pipeline} shows {percent}% of the variables"
        );
    }
}

#[test]
fn a_parameter_is_shown_on_the_way_into_the_loop_that_changes_it() {
    let source = "long sum(long n) { long s = 0; while (n) s += n--; return s; }
        int main(int count, char **words) { return sum(count + 2); }";
    let commands = "break sum; continue; print n; continue";
    if let Some((printed, status)) = debug(source, "debug a.c", commands) {
        assert_has(&printed, &["$1 = 3"]);
        assert_eq!(status, 6);
    }
}
