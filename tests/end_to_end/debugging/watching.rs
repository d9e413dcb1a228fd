//! `--trace`, `--profile` and Ctrl-C.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::{GCC, callpipe};
use crate::{Folder, assert_has, run};

const LOOP: &str = "        .globl _start
_start: li      t0, 3
again:  addi    t0, t0, -1
        sw      t0, -4(sp)
        bnez    t0, again
        lw      a0, -4(sp)
        li      a7, 93
        ecall
";

#[test]
fn a_trace_shows_each_instruction_under_its_line() {
    let ran = Folder::with(&[("a.s", LOOP)]).callpipe("run fast a.s --trace");
    let expected = [
        "a.s:3 in again: again:  addi    t0, t0, -1\n  0x",
        "t0 = 2\n",
        "] = 0x1\n",
        "a0 = 0, from [0x",
    ];
    ran.fails(0, &expected);
    assert_eq!(
        ran.errors
            .lines()
            .filter(|line| line.starts_with("  0x"))
            .count(),
        13
    );
    assert_eq!(ran.errors.matches("pc = ").count(), 2);
}

#[test]
fn a_memory_trace_lists_every_fetch_load_and_store() {
    let folder = Folder::with(&[("a.s", LOOP)]);
    folder.build(&["run fast a.s --memory-trace accesses.txt"]);
    let trace = folder.read("accesses.txt");
    let of_kind = |kind| Vec::from_iter(trace.lines().filter_map(|it| it.strip_prefix(kind)));
    assert_eq!(of_kind("I  ").len(), 13);
    let loads = of_kind(" L ");
    assert!(
        matches!(loads[..], [load] if load.ends_with(",4")),
        "{trace}"
    );
    assert_eq!(of_kind(" S "), [loads[0]; 3]);
}

#[test]
fn a_profile_counts_exactly() {
    let folder = Folder::with(&[("a.s", LOOP), ("a.c", super::VARIABLES)]);
    let expected = [
        "12   92.3%  again\n",
        " 1    7.7%  _start\n",
        " 3   23.1%  a.s:4  sw      t0, -4(sp)\n",
        " 9   69.2%  0x",
        " in again at a.s:3: iterations 3, entries 1\n",
        " in again at a.s:3: runs 3\n",
    ];
    folder
        .callpipe("run fast a.s --profile")
        .fails(0, &expected);

    let statistics = |options: &str| {
        folder
            .callpipe(&format!(
                "run full a.c --repeatable --stats s.json {options}"
            ))
            .success();
        serde_json::from_str::<serde_json::Value>(&folder.read("s.json")).unwrap()
    };
    let (plain, profiled) = (statistics(""), statistics("--profile"));
    let functions = profiled["profile"]["functions"].as_array().unwrap().iter();
    let sum: u64 = functions
        .map(|row| row["instructions"].as_u64().unwrap())
        .sum();
    assert_eq!(plain["instructions"], sum);
    assert_eq!(
        plain["library_instructions"],
        profiled["library_instructions"]
    );
    folder
        .callpipe("run fast a.c --profile --until link")
        .fails(2, &["`execute`"]);
}

#[test]
fn a_profile_credits_inlined_code_and_its_loops_to_their_own_function() {
    let source = "volatile int v, n = 7;
        static void inner(void) { for (int i = 0; i < n; i++) v = i; }
        int main(void) { for (int i = 0; i < n; i++) inner(); }";
    let folder = Folder::with(&[("a.c", source)]);
    let assembly = folder.callpipe("run full a.c --emit codegen").success();
    assert!(!assembly.contains("inner"), "{assembly}");
    // The second run could find the object in the cache.
    for _ in 0..2 {
        let expected = [
            "%  inner\n",
            "in inner at a.c:2: iterations 49, entries 7\n",
        ];
        (folder.callpipe("run full a.c --profile")).fails(0, &expected);
    }
}

#[test]
fn a_foreign_executable_has_the_lines_of_its_tables() {
    let folder = Folder::with(&[("a.c", super::INLINED)]);
    if let Some(ran) = folder.peer(&format!("{GCC} -g -static a.c")) {
        ran.success();
        let expected = [
            "in `inner` at a.c:7",
            "called from `main` at a.c:16",
            "%  a.c:12\n",
        ];
        folder
            .callpipe("run fast a.out --profile")
            .fails(139, &expected);
    }
}

/// Sends Ctrl-C once the program has printed a line. Gives its exit status and standard error.
fn interrupt(body: &str, options: &[&str]) -> (Option<i32>, String) {
    let source = format!(
        "#include <signal.h>\n#include <stdio.h>\n#include <unistd.h>
        static volatile int stop; static void handle(int signal) {{ stop = signal; }}
        static void ready(void) {{ puts(\"ready\"); fflush(stdout); }}
        static int wait_here(void) {{ {body} }}
        int main(void) {{ return wait_here(); }}"
    );
    let folder = Folder::with(&[("a.c", &source)]);
    let command = callpipe();
    // A background job would hand down an ignored signal.
    let mut wrapped = Command::new("env");
    wrapped
        .arg("--default-signal=INT")
        .arg(command.get_program())
        .args(["run", "fast", "a.c"])
        .args(options);
    wrapped.envs(
        command
            .get_envs()
            .filter_map(|(key, value)| Some((key, value?))),
    );
    wrapped
        .current_dir(folder.path(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = wrapped.stderr(Stdio::piped()).spawn().unwrap();
    let _open_input = child.stdin.take();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    run(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())])).success();
    let done = child.wait_with_output().unwrap();
    (done.status.code(), String::from_utf8(done.stderr).unwrap())
}

#[test]
fn ctrl_c_gives_a_backtrace_or_enters_the_handler() {
    for (body, options) in [
        ("ready(); for (;;);", &[][..]),
        (
            "ready(); for (;;);",
            &["--set", "execute.engine=interpreter"],
        ),
        ("ready(); for (;;);", &["--profile"]),
        ("ready(); return getchar();", &[]),
        ("ready(); return sleep(100);", &[]),
    ] {
        let (status, errors) = interrupt(body, options);
        assert_has(
            &errors,
            &[
                "interrupted in ",
                "`wait_here`",
                "called from `main`",
                "a.c:7",
            ],
        );
        assert_eq!(status, Some(130));
    }
    let handled = interrupt(
        "signal(SIGINT, handle); ready(); while (!stop); return stop;",
        &[],
    );
    assert_eq!(handled, (Some(2), String::new()));
}

#[test]
fn ctrl_c_cuts_a_wait_short_as_on_linux() {
    let without_restart = "sigaction(SIGINT, &(struct sigaction){.sa_handler = handle}, 0);";
    let read = "extern int errno; ready(); return getchar() == EOF ? errno : 0;";
    let cases = [
        (format!("{without_restart} {read}"), 4),
        (
            "signal(SIGINT, handle); ready(); return sleep(100) > 50 ? stop : 0;".into(),
            2,
        ),
        (
            "signal(SIGINT, SIG_IGN); ready(); return 7 + usleep(600000);".into(),
            7,
        ),
    ];
    for (body, status) in cases {
        assert_eq!(interrupt(&body, &[]), (Some(status), String::new()));
    }
}
