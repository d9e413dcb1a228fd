//! Programs that gcc has built with glibc, against QEMU.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use callpipe_core::testing::peer;
use callpipe_core::{Context, NoOptions, Pass, Session, Target};
use callpipe_link::Executable;
use callpipe_machine::{Engine, Execute, ExecuteOptions, Load, Outcome};
use callpipe_riscv::isa::vector::{self, Operand, Operation, VectorOp};
use tempfile::TempDir;

struct Program {
    path: PathBuf,
    _folder: TempDir,
}

impl Program {
    fn build(name: &str) -> Option<Program> {
        Program::build_with(name, "", &[])
    }

    /// Builds a program that may include `words.h`.
    fn build_with(name: &str, words: &str, flags: &[&str]) -> Option<Program> {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("words.h"), words).unwrap();
        let path = folder.path().join(name);
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/programs/{name}.c"));
        let mut gcc = Command::new(peer("riscv64-linux-gnu-gcc")?);
        assert!(
            gcc.current_dir(&folder)
                .args(flags)
                .args(["-I.", "-O1", "-static", "-w", "-o"])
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

/// An instruction with random operands, but for the scalar registers that `vectors.c` expects.
fn random_vector_word(op: VectorOp, random: &mut fastrand::Rng) -> u32 {
    use Operand::*;
    let value = |operand: &Operand| match operand {
        Vd | Vs1 | Vs2 => random.i32(0..32) & -1 << random.u32(0..8).min(3),
        Rd | Fd => 10,
        Rs1 | Fs1 | Base => 11,
        Rs2 => 12,
        _ => random.i32(0..256),
    };
    let row = op.row();
    row.encode(&Vec::from_iter(row.operands.iter().map(value)))
}

#[test]
fn vector_instructions_match_qemu() {
    const TRIES: usize = 4;
    let Some(qemu) = peer("qemu-riscv64") else {
        return;
    };
    // QEMU 7.2 crashes on the conversions that have a rounding mode of their own. Later versions
    // refuse some reserved encodings that it and callpipe take, and the other way round.
    let version = Command::new(&qemu).arg("--version").output().unwrap();
    let is_old = String::from_utf8_lossy(&version.stdout).contains("version 7.");
    let is_wanted = |op: &VectorOp| {
        let has_mode = [".rtz.", ".rod."]
            .iter()
            .any(|mode| op.row().mnemonic.contains(mode));
        !op.row().is_alias
            && if is_old {
                !has_mode
            } else {
                op.row().operation != Operation::Configure
            }
    };
    let rounds = std::env::var("CALLPIPE_SEEDS").map_or(1, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    let ops = VectorOp::all().filter(is_wanted);
    let words: String = (ops.flat_map(|op| vec![op; rounds.min(100)]))
        .map(|op| format!("RETURNING({})\n", random_vector_word(op, &mut random)))
        .collect();
    let Some(program) = Program::build_with("vectors", &words, &["-march=rv64gcv"]) else {
        return;
    };
    let (mut differences, tries) = (Vec::new(), TRIES.to_string());
    for vlen in [128, 256, 512] {
        let processor = format!("rv64,v=true,vlen={vlen},vext_spec=v1.0");
        let mut qemu = Command::new(&qemu);
        let expected = qemu
            .args(["-cpu", &processor])
            .arg(&program.path)
            .arg(&tries);
        let expected = String::from_utf8(expected.output().unwrap().stdout).unwrap();
        let options = ExecuteOptions {
            vlen: Some(vlen),
            ..Default::default()
        };
        let actual = String::from_utf8(program.run(&tries, options).output).unwrap();
        let lines = TRIES * words.lines().count();
        assert_eq!(
            [&actual, &expected].map(|it| it.lines().count()),
            [lines; 2]
        );
        assert!(3 * expected.matches("illegal").count() < 2 * lines);
        for (actual, expected) in actual.lines().zip(expected.lines()) {
            let [word, ty] =
                [&actual[..8], &actual[9..11]].map(|it| u32::from_str_radix(it, 16).unwrap());
            // QEMU has 16-bit floats too.
            let is_narrow_float =
                VectorOp::decode(word).unwrap().row().is_float() && ty & 0x10 == 0;
            let may_differ = is_narrow_float && actual.ends_with("illegal")
                || !is_old && expected.ends_with("illegal");
            if actual != expected && !may_differ {
                let text = vector::text(word).unwrap();
                differences.push(format!("{vlen} {text}: {actual} | {expected}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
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
