//! Programs with threads and children, in the simulator and on the host.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use callpipe_core::testing::peer;
use rustix::process::{Pid, Signal, kill_process};

use crate::host::IS_X86_HOST;
use crate::support::{self, GCC, Workload};
use crate::{Folder, assert_has, run};

fn folder() -> Folder {
    let files = support::files_in(&support::program("concurrency"), &["c", "expected"]);
    let folder = Folder::with(&[]);
    for file in files {
        std::fs::copy(&file, folder.0.path().join(file.file_name().unwrap())).unwrap();
    }
    folder
}

/// These pipelines, and that of the host if it can run its programs.
fn and_host<'a>(pipelines: &[&'a str]) -> Vec<&'a str> {
    [pipelines, &["x86-64"][..usize::from(IS_X86_HOST)]].concat()
}

fn pass_of(pipeline: &str) -> &str {
    match pipeline {
        "x86-64" => "execute-native",
        _ => "execute",
    }
}

fn source(text: &str) -> Folder {
    let headers = "pthread stdio stdlib unistd signal sys/wait sys/socket".split(' ');
    let headers: String = headers
        .map(|name| format!("#include <{name}.h>\n"))
        .collect();
    Folder::with(&[
        ("head.h", &headers),
        ("a.c", &format!("#include \"head.h\"\n{text}")),
    ])
}

/// The expected output is that of gcc and glibc on Linux.
#[test]
fn threads_and_processes_behave_as_with_glibc() {
    let folder = folder();
    for pipeline in and_host(&[
        "full",
        "checked",
        "full --target riscv32 --set execute.seed=1 --repeatable",
        "full --march rv64imfd --set execute.seed=2 --set execute.engine=interpreter",
    ]) {
        for name in ["threads", "processes"] {
            let ran = folder.callpipe(&format!("run {pipeline} {name}.c"));
            let expected = folder.read(&format!("{name}.expected"));
            assert_eq!(
                (&*ran.errors, ran.output),
                ("", expected),
                "{name}, {pipeline}"
            );
        }
    }
}

#[test]
fn a_square_root_sets_the_errno_of_its_own_thread() {
    let folder = source(
        r#"#include <errno.h>
        #include <math.h>
        volatile double negative = -1, root;
        void *work(void *unused) { errno = 0; root = sqrt(negative); return (void *)(long)errno; }
        int main(void) {
            pthread_t thread;
            void *seen;
            pthread_create(&thread, NULL, work, NULL), pthread_join(thread, &seen);
            printf("%d %d", (long)seen == EDOM, errno == EDOM);
        }"#,
    );
    for pipeline in and_host(&["fast", "full", "checked"]) {
        let ran = folder.callpipe(&format!("run {pipeline} a.c"));
        assert_eq!((&*ran.errors, &*ran.output), ("", "1 0"), "{pipeline}");
    }
}

#[test]
fn dynamic_programs_have_threads_with_the_embedded_library() {
    let folder = folder();
    for target in &["riscv64", "x86_64"][..1 + usize::from(IS_X86_HOST)] {
        folder
            .callpipe(&format!(
                "cc --target {target} -w -fPIE -pie threads.c -o threads"
            ))
            .success();
        let output = folder
            .callpipe(&format!("run full --target {target} threads"))
            .success();
        assert_eq!(output, folder.read("threads.expected"), "{target}");
    }
}

#[test]
fn programs_that_use_glibc_have_both() {
    let folder = folder();
    let mut ways = vec![
        (GCC, "-static", "full"),
        (GCC, "-pie", "full --sysroot /usr/riscv64-linux-gnu"),
    ];
    if IS_X86_HOST {
        ways.extend(["-static", "-pie"].map(|link| (crate::host::NATIVE_GCC, link, "x86-64")));
    }
    for (gcc, link, pipeline) in ways {
        let Some(gcc) = peer(gcc) else { continue };
        for name in ["threads", "processes"] {
            let mut build = Command::new(&gcc);
            build.args(["-w", link, &format!("{name}.c"), "-o", name]);
            run(build.current_dir(folder.0.path())).success();
            let output = folder.callpipe(&format!("run {pipeline} {name}")).success();
            assert_eq!(
                output,
                folder.read(&format!("{name}.expected")),
                "{link}, {pipeline}"
            );
        }
    }
}

#[test]
fn a_seed_chooses_the_interleaving_whatever_runs_it() {
    let folder = source(
        "volatile int count;
         void *add(void *none) { for (int i = 0; i < 100000; i++) count++; return none; }
         int main(void) {
             pthread_t other;
             pthread_create(&other, 0, add, 0), add(0), pthread_join(other, 0);
             printf(\"%d\\n\", count);
         }",
    );
    let outcome = |options: &str| {
        let text = folder
            .callpipe(&format!("run full a.c --emit outcome {options}"))
            .success();
        let lines = text
            .lines()
            .filter(|it| it.starts_with("  |") || it.starts_with("instructions  "));
        lines.collect::<Vec<_>>().join("\n")
    };
    let [usual, other] = ["", "--set execute.seed=5"].map(|seed| {
        let first = outcome(seed);
        for way in [
            "engine=interpreter",
            "timing=five-stage",
            "check-convention=true",
        ] {
            assert_eq!(
                outcome(&format!("{seed} --set execute.{way}")),
                first,
                "{way}"
            );
        }
        first
    });
    assert_ne!(usual, other);
    assert!(
        !other.contains("| 200000"),
        "the race loses counts: {other}"
    );
}

#[test]
fn a_deadlock_names_the_line_of_each_thread() {
    let folder = source(
        "pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
         void *other(void *none) { pthread_mutex_lock(&right); sleep(1);
             pthread_mutex_lock(&left); return none; }
         int main(void) { pthread_t thread; pthread_mutex_lock(&left); pthread_create(&thread, 0, other, 0);
             sleep(1000);
             pthread_mutex_lock(&right); }",
    );
    for pipeline in ["full", "checked"] {
        let ran = folder.callpipe(&format!("run {pipeline} a.c --repeatable"));
        ran.fails(
            124,
            &[
                "deadlock",
                "thread 1 waits",
                "a.c:7",
                "thread 2 waits",
                "a.c:4",
            ],
        );
    }
}

/// The loops end by themselves, so a limit that fails cannot flood the host.
#[test]
fn the_number_of_processes_and_threads_is_limited() {
    for (what, body) in [
        (
            "processes",
            "for (int i = 0; i < 4; i++) fork(); sleep(1); while (wait(0) > 0);",
        ),
        (
            "processes",
            "for (int i = 0; i < 20; i++) if (fork() == 0) _exit(0);",
        ),
        (
            "threads",
            "pthread_t t; for (int i = 0; i < 20; i++) pthread_create(&t, 0, (void *)pause, 0);",
        ),
    ] {
        let folder = source(&format!("int main(void) {{ {body} }}"));
        for pipeline in and_host(&["full"]) {
            let pass = pass_of(pipeline);
            let ran = folder.callpipe(&format!("run {pipeline} a.c --set {pass}.max-{what}=8"));
            ran.fails(124, &[&format!("more than 8 {what}")]);
        }
    }
}

#[test]
fn children_share_the_count_of_instructions() {
    let folder = source("int main(void) { fork(); for (;;); }");
    let ran = folder.callpipe("run full a.c --set execute.max-instructions=777777");
    ran.fails(124, &["777777 instructions have run"]);
}

#[test]
fn children_stay_in_the_sandbox_and_end_with_the_run() {
    let outside = Folder::with(&[("secret", "")]);
    let folder = source(
        "int main(int argc, char **argv) {
             setbuf(stdout, 0);
             if (argc > 2) {
                 printf(\"%d %d %d\\n\", access(argv[1], 0), socket(AF_INET, SOCK_STREAM, 0), kill(atoi(argv[2]), 0));
                 for (;;) sleep(1);
             }
             if (fork() == 0) setsid(), execl(\"/proc/self/exe\", \"\", argv[1], getenv(\"OTHER\"), (char *)0);
             return 3;
         }",
    );
    let (secret, other) = (outside.path("secret"), std::process::id());
    for pipeline in and_host(&["full"]) {
        let pass = pass_of(pipeline);
        // This returns only when no process has the output open.
        let ran = folder.callpipe(&format!(
            "run {pipeline} a.c --set {pass}.linger-seconds=1 --env OTHER={other} -- {}",
            secret.display()
        ));
        assert_eq!(ran.output, "-1 -1 -1\n");
        ran.fails(3, &["a socket", "1 process was left behind"]);
    }
}

#[test]
fn verify_refuses_a_program_with_a_child() {
    let folder = source("int main(void) { return fork() < 0; }");
    for pipeline in and_host(&["full"]) {
        let ran = folder.callpipe(&format!("verify {pipeline} a.c"));
        assert_has(&ran.errors, &["starts a thread or a program"]);
    }
}

#[test]
fn a_crash_in_a_child_is_explained() {
    let folder = source(
        "int main(void) { int status;
             if (fork() == 0) return *(volatile int *)0;
             wait(&status), printf(\"%d\\n\", WTERMSIG(status)); }",
    );
    for pipeline in and_host(&["full"]) {
        let ran = folder.callpipe(&format!("run {pipeline} a.c"));
        assert_eq!(ran.output, "11\n");
        ran.fails(0, &["null pointer", "a.c:3", "child process"]);
    }
    let folder = source(
        "int main(void) { char *p = malloc(1); if (fork() == 0) return p[1] = 0; wait(0), free(p); }",
    );
    folder
        .callpipe("run checked a.c")
        .fails(1, &["a.c:2", "child process"]);
}

#[test]
fn commands_go_to_the_shell_that_is_named() {
    let folder = source(
        "int main(int argc, char **argv) {
             char line[40];
             if (argc == 3) return printf(\"%s %s\\n\", argv[1], argv[2]);
             FILE *pipe = popen(\"first\", \"r\");
             fputs(fgets(line, sizeof line, pipe), stdout), fflush(stdout);
             int first = pclose(pipe), second = system(\"second\");
             printf(\"%d %d\\n\", WEXITSTATUS(first), WEXITSTATUS(second)), fflush(stdout);
             execl(\"./script\", \"script\", (char *)0);
         }",
    );
    std::fs::write(folder.path("script"), "#!./sh option\n").unwrap();
    run(Command::new("chmod").arg("+x").arg(folder.path("script"))).success();
    for pipeline in and_host(&["full"]) {
        folder
            .callpipe(&format!("run {pipeline} a.c --until link -o sh"))
            .success();
        let ran = folder.callpipe(&format!("run {pipeline} a.c --env SHELL=./sh"));
        let pass = pass_of(pipeline);
        let again = folder.callpipe(&format!("run {pipeline} a.c --set {pass}.bin=."));
        assert_eq!(again.output, ran.output, "{}", again.errors);
        let outside = folder.callpipe(&format!("run {pipeline} a.c --set {pass}.bin=.."));
        assert_has(&outside.errors, &["outside the sandbox"]);
        let expected = "-c first\n-c second\n9 10\noption ./script\n";
        assert_eq!((&*ran.output, ran.status), (expected, 16), "{}", ran.errors);
    }
}

#[test]
fn a_shell_passes_signals_from_outside_to_its_job() {
    drive_shell(None);
}

/// `script` makes a terminal, and types its own input there.
#[test]
#[cfg(target_os = "linux")]
fn a_shell_passes_the_keys_of_a_terminal_to_its_job() {
    if let Some(script) = peer("script") {
        drive_shell(Some(&script));
    }
}

fn drive_shell(terminal: Option<&Path>) {
    let folder = folder();
    for pipeline in and_host(&["full", "checked"]) {
        folder
            .callpipe(&format!("run {pipeline} job.c --until link -o job"))
            .success();
        let mut command = support::callpipe();
        if let Some(script) = terminal {
            let direct = std::mem::replace(&mut command, Command::new(script));
            let line = format!("exec \"$CALLPIPE\" run {pipeline} shell.c");
            command
                .args(["-qec", &line, "typescript"])
                .env("CALLPIPE", direct.get_program());
            command.envs(
                direct
                    .get_envs()
                    .filter_map(|(key, value)| Some((key, value?))),
            );
        } else {
            command.args(["run", pipeline, "shell.c"]);
        }
        command.current_dir(folder.0.path());
        let mut shell = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = shell.stdin.take().unwrap();
        let mut lines = BufReader::new(shell.stdout.take().unwrap()).lines();
        for (action, answers) in [
            ("", &["ready"][..]),
            ("./job", &["spinning"]),
            ("^Z", &["stopped by 20"]),
            ("fg", &["continued"]),
            ("^C", &["killed by 2"]),
            ("./job 20", &["stopped by 20"]),
            ("fg", &["continued", "exited with 5"]),
            ("./job 2", &["killed by 2"]),
            ("quit", &[]),
        ] {
            match action {
                "" => {}
                "^Z" if terminal.is_some() => input.write_all(b"\x1a").unwrap(),
                "^C" if terminal.is_some() => input.write_all(b"\x03").unwrap(),
                "^Z" => kill_process(Pid::from_child(&shell), Signal::TSTP).unwrap(),
                "^C" => kill_process(Pid::from_child(&shell), Signal::INT).unwrap(),
                _ => writeln!(input, "{action}").unwrap(),
            }
            for answer in answers {
                // A terminal echoes what is typed.
                let mut said = lines.by_ref().map(Result::unwrap);
                let line = said.find(|line| line.trim_end() != action).unwrap();
                assert!(
                    line.trim_end().ends_with(answer),
                    "{pipeline}, {action}: {line}"
                );
            }
        }
        assert!(shell.wait().unwrap().success());
    }
}

#[test]
fn sqlite_in_wal_mode_with_threads_repeats() {
    let mut sqlite = Workload::named("sqlite");
    sqlite.driver = support::program("concurrency/database.c");
    (sqlite.flags).retain(|flag| flag.starts_with("-I") || flag.contains("LOAD_EXTENSION"));
    assert_repeats(&sqlite, &["| wal\n", "| 400 4 20200\n", "| ok\n"]);
}

#[test]
fn xz_with_threads_repeats() {
    let package = support::package_folder("lzma-sys");
    let common = package.join("xz-5.2/src/common");
    let parts = "api lzma lz check simple delta common rangecoder".split(' ');
    let parts = Vec::from_iter(parts.map(|part| package.join("xz-5.2/src/liblzma").join(part)));
    let files = parts
        .iter()
        .flat_map(|part| support::files_in(part, &["c"]));
    let mut library = Vec::from_iter(files);
    library.retain(|file| {
        !["tablegen.c", "_small.c"]
            .iter()
            .any(|end| file.to_string_lossy().ends_with(end))
    });
    library.extend(["tuklib_cpucores.c", "tuklib_physmem.c"].map(|name| common.join(name)));
    let folders = parts.iter().chain([&package, &common]);
    let flags = folders.map(|folder| format!("-I{}", folder.display()));
    let xz = Workload {
        driver: support::program("concurrency/compress.c"),
        library,
        flags: flags.chain(["-DHAVE_CONFIG_H".into()]).collect(),
    };
    assert_repeats(&xz, &["| 99800 bytes, the same\n"]);
}

/// Checks that a program succeeds and prints `phrases`, twice with the same count of instructions.
fn assert_repeats(workload: &Workload, phrases: &[&str]) {
    let folder = Folder::with(&[]);
    let mut build = support::callpipe();
    build
        .args(["run", "fast", "--until", "link", "-o"])
        .arg(folder.path("program"));
    run(workload.add_to(&mut build)).success();
    let outcome = || {
        folder
            .callpipe("run full program --repeatable --emit outcome")
            .success()
    };
    let first = outcome();
    assert_has(&first, phrases);
    assert_eq!(outcome(), first);
}
