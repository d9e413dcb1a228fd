//! Programs that gcc has built with glibc, against QEMU.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use callpipe_core::testing::peer;
use callpipe_core::{Context, NoOptions, Pass, Session, Target};
use callpipe_link::Executable;
use callpipe_machine::{Engine, Execute, ExecuteOptions, Load, Outcome};
use tempfile::TempDir;

struct Program {
    path: PathBuf,
    _folder: TempDir,
}

impl Program {
    fn build(name: &str) -> Option<Program> {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(name);
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/programs/{name}.c"));
        let mut gcc = Command::new(peer("riscv64-linux-gnu-gcc")?);
        assert!(
            gcc.args(["-O1", "-static", "-w", "-o"])
                .args([&path, &source])
                .status()
                .unwrap()
                .success()
        );
        Some(Program {
            path,
            _folder: folder,
        })
    }

    fn run(&self, argument: &str, options: ExecuteOptions) -> Outcome {
        let folder = TempDir::new().unwrap();
        let mut session = Session::new(
            Arc::default(),
            Target::custom("riscv64", "riscv", 64, "rv64gc", "lp64d"),
        );
        session.guest.arguments = vec![argument.into()];
        session.guest.working_directory = Some(folder.path().into());
        session.guest.capture_output = true;
        session.guest.repeatable = true;
        let cx = Context::new(&session);
        let executable = Executable::foreign("program", std::fs::read(&self.path).unwrap());
        Execute::run(
            Load::run(executable, &NoOptions {}, &cx).unwrap(),
            &options,
            &cx,
        )
        .unwrap()
    }
}

fn engines() -> [ExecuteOptions; 2] {
    [Engine::Interpreter, Engine::fastest()].map(|engine| ExecuteOptions {
        engine: Some(engine),
        ..Default::default()
    })
}

fn check_against_qemu(name: &str, argument: &str) {
    let (Some(program), Some(qemu)) = (Program::build(name), peer("qemu-riscv64")) else {
        return;
    };
    let folder = TempDir::new().unwrap();
    let expected = Command::new(qemu)
        .arg(&program.path)
        .arg(argument)
        .current_dir(&folder)
        .output()
        .unwrap();
    let outcomes = engines().map(|options| program.run(argument, options));
    for outcome in &outcomes {
        let [actual, wanted] =
            [&outcome.output, &expected.stdout].map(|bytes| String::from_utf8_lossy(bytes));
        actual
            .lines()
            .zip(wanted.lines())
            .for_each(|(actual, wanted)| assert_eq!(actual, wanted));
        assert_eq!(
            (actual.len(), Some(outcome.exit_code.into())),
            (wanted.len(), expected.status.code()),
            "{:?}",
            outcome.problem
        );
    }
    assert_eq!(outcomes[0].instructions, outcomes[1].instructions);
}

#[test]
fn floating_point_matches_qemu() {
    check_against_qemu("floats", "400");
}

#[test]
fn system_calls_match_qemu() {
    check_against_qemu("calls", "");
}

#[test]
fn crashes_are_named_with_their_callers() {
    let Some(program) = Program::build("crashes") else {
        return;
    };
    let cases = [
        ("a", 134, "SIGABRT", "abort"),
        ("b", 133, "`ebreak`", "inner"),
        ("c", 139, "load from 0x0, through a null pointer", "strlen"),
        ("d", 139, "which is not writable", "inner"),
        ("e", 139, "stack overflow", "endless"),
        ("f", 139, "jump to 0x0", "inner"),
        (
            "g",
            139,
            "load from 0x10000000000, which is not mapped",
            "inner",
        ),
        ("h", 124, "max-memory", "malloc"),
    ];
    // All at once, since guests share the process's signal handler.
    std::thread::scope(|scope| {
        for (how, exit_code, problem, function) in cases {
            for options in engines() {
                let program = &program;
                scope.spawn(move || {
                    let outcome = program.run(
                        how,
                        ExecuteOptions {
                            max_memory: Some(20 << 20),
                            ..options
                        },
                    );
                    let names: Vec<_> = outcome
                        .backtrace
                        .iter()
                        .filter_map(|frame| frame.function.as_deref())
                        .collect();
                    assert_eq!(outcome.exit_code, exit_code, "{outcome:?}");
                    assert!(
                        outcome.problem.as_ref().unwrap().contains(problem),
                        "{outcome:?}"
                    );
                    assert!(names.contains(&function), "{how}: {names:?}");
                    assert!(
                        names
                            .windows(3)
                            .any(|calls| calls == ["inner", "outer", "main"]),
                        "{how}: {names:?}"
                    );
                });
            }
        }
    });
}
