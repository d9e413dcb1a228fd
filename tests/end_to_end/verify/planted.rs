//! Each planted fault is blamed on its pass and function, and reduced.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use callpipe::engine::pipeline::{Edit, Selector, Setting};
use callpipe::engine::plan::{Input, Stop};
use callpipe::engine::{Pipeline, Plan, Session, Sources};
use callpipe::verify::{Blame, Chain, DEFAULT_MAX_STEPS, PIPELINE_FILE, Reproducer, Verdict};
use callpipe::workbench::diff;

use crate::Folder;
use crate::support::{Workload, program};

/// It has no inlining, so each function stays where the fault expects it.
const PIPELINE: &str = r#"
target = "riscv64"
passes = [
  "preprocess", "lex", "parse", "check", "lower", "ssa", "cleanup", "gvn",
  "select", "regalloc", "frame", "layout", "codegen",
  "parse-asm", "asm-pass1", "asm-pass2", "link", "load", "execute",
]

[groups.cleanup]
passes = ["fold", "dce", "simplify-cfg"]
repeat = 2
"#;

const HOST_IS_X86: bool = cfg!(all(target_arch = "x86_64", target_os = "linux"));

/// Long enough never to be reached, even on a busy machine.
const REDUCING_TIME: Duration = Duration::from_secs(240);

struct Trial {
    sources: Arc<Sources>,
    pipeline: Pipeline,
}

impl Trial {
    fn of(pipeline: &Path) -> Self {
        let sources = Arc::new(Sources::default());
        let pipeline = Pipeline::load(pipeline, &sources).unwrap();
        Self { sources, pipeline }
    }

    fn with_fault(mut self, after: &str, fault: &str) -> Self {
        let edit = Edit::insert_after(Selector::parse(after).unwrap(), &[fault]);
        self.pipeline.edit(&edit).unwrap();
        self
    }

    /// Verifies `files`, or the pipeline's own, and hands over the finding that there must be.
    fn blame<T>(&self, files: &[PathBuf], then: impl FnOnce(&Chain, &Blame) -> T) -> T {
        let target = self.pipeline.target(None, None, None).unwrap();
        let files = if files.is_empty() {
            &self.pipeline.inputs
        } else {
            files
        };
        let inputs = files
            .iter()
            .map(|file| Input::open(file, &self.sources).unwrap());
        let stop = Stop::After(Selector::parse("executable").unwrap());
        let plan = Plan::new(&self.pipeline, inputs.collect(), &target, &stop).unwrap();
        let session = Session::new(self.sources.clone(), target);
        let chain = Chain::new(&plan, session, DEFAULT_MAX_STEPS).unwrap();
        match chain.verify(false, &mut |_| {}).unwrap() {
            Verdict::Wrong(blame) => then(&chain, &blame),
            Verdict::Right(summary) => panic!("{summary}"),
            Verdict::Undefined(what) => panic!("{}", what.render(&self.sources, false)),
        }
    }
}

#[track_caller]
fn assert_blames(blame: &Blame, fault: &str, function: Option<&str>) {
    assert_eq!(blame.passes, [fault], "{}", blame.diagnostic().message);
    assert_eq!(blame.function().map(|name| name.as_str()), function);
}

/// The reproducer is small, and shows the same fault when it is read back.
fn check_reproducer(reproducer: &Reproducer, fault: &str, function: Option<&str>) {
    let files = reproducer.files.iter();
    let files: Vec<_> = files.map(|(name, text)| (&name[..], &text[..])).collect();
    println!("{fault}: {} lines\n{}", reproducer.lines, files[0].1);
    assert!(reproducer.lines < 30 && reproducer.is_finished);
    let folder = Folder::with(&files);
    Trial::of(&folder.path(PIPELINE_FILE))
        .blame(&[], |_, blame| assert_blames(blame, fault, function));
}

/// Plants `fault` after the pass `after` on each target, and expects a line of the diff to have `words`.
fn check(after: &str, fault: &str, function: Option<&str>, words: &str) {
    check_on("riscv64", after, fault, function, words);
    check_on("x86_64", after, fault, function, words);
}

fn check_on(target: &str, after: &str, fault: &str, function: Option<&str>, words: &str) {
    if target == "x86_64" && !HOST_IS_X86 {
        return;
    }
    let folder = Folder::with(&[("plain.toml", &PIPELINE.replace("riscv64", target))]);
    let trial = Trial::of(&folder.path("plain.toml")).with_fault(after, fault);
    let reproducer = trial.blame(&[program("verify/victim.c")], |chain, blame| {
        let changed = diff::shortest(&blame.before, &blame.after, false);
        println!(
            "{}\n{}",
            blame.diagnostic().render(&trial.sources, false),
            changed
        );
        assert_blames(blame, fault, function);
        let mut changes = changed.lines().filter(|line| line.starts_with(['+', '-']));
        assert!(changes.any(|line| line.contains(words)));
        chain.reduce(blame, REDUCING_TIME).unwrap()
    });
    check_reproducer(&reproducer, fault, function);
}

#[test]
fn in_ir_with_variables() {
    check("lower", "commute-sub", Some("difference"), "sub");
}

#[test]
fn in_ssa_form() {
    check("ssa", "forget-sign", Some("count_below"), "ult");
    check("gvn", "drop-store", Some("set_pair"), "store");
    check("cleanup", "load-unsigned", Some("first_byte"), "u8");
}

#[test]
fn in_the_second_round_of_a_group() {
    check("dce", "swap-edges", Some("parity"), "branch");
}

#[test]
fn that_only_adds_undefined_behaviour() {
    check("ssa", "promise-no-wrap", Some("hash"), "nsw");
}

#[test]
fn that_makes_the_program_hang() {
    check("gvn", "stall-loop", Some("triangle"), "mul");
}

#[test]
fn in_data() {
    check("ssa", "spoil-data", None, "@primes");
}

#[test]
fn in_machine_ir() {
    check_on("riscv64", "select", "miscount", Some("add_tax"), "18");
    check("select", "swap-successors", Some("larger"), "->");
    check_on(
        "riscv64",
        "regalloc",
        "swap-registers",
        Some("ratio"),
        "div",
    );
    check_on("riscv64", "frame", "lose-offset", Some("third"), "lw");
    check_on("x86_64", "regalloc", "drop-moves", Some("ratio"), "move");
    check_on("x86_64", "frame", "lose-offset", Some("third"), "movl");
}

#[test]
fn in_assembly() {
    check_on(
        "riscv64",
        "codegen",
        "drop-instruction",
        Some("remainder_of"),
        "rem",
    );
    check_on(
        "x86_64",
        "codegen",
        "drop-instruction",
        Some("remainder_of"),
        "mov",
    );
}

#[test]
fn in_a_join_and_after_one() {
    let main = "__attribute__((weak)) int difference(int a, int b) { return 0; }
        int main(int argc, char **argv) { return difference(9, argc); }";
    let other = "int difference(int a, int b) { return a - b; }";
    let folder = Folder::with(&[
        ("plain.toml", PIPELINE),
        ("main.c", main),
        ("other.c", other),
    ]);
    let files = ["main.c", "other.c"].map(|name| folder.path(name));
    let plain = || Trial::of(&folder.path("plain.toml"));
    let trials = [
        (plain().with_fault("ssa", "first-wins"), "first-wins", None),
        (
            plain()
                .with_fault("ssa", "merge")
                .with_fault("merge", "commute-sub"),
            "commute-sub",
            Some("difference"),
        ),
    ];
    for (trial, fault, function) in trials {
        let reproducer = trial.blame(&files, |chain, blame| {
            assert_blames(blame, fault, function);
            chain.reduce(blame, REDUCING_TIME).unwrap()
        });
        check_reproducer(&reproducer, fault, function);
    }
}

#[test]
fn in_lua() {
    let lua = Workload::named("lua");
    let mut trial = Trial::of(Path::new("full")).with_fault("ssa", "divide-instead");
    for flag in &lua.flags {
        let (option, value) = flag.split_at(2);
        let setting = Setting::append(if option == "-I" { "include" } else { "define" }, value);
        trial
            .pipeline
            .set(&Selector::parse("preprocess").unwrap(), &setting)
            .unwrap();
    }
    let start = Instant::now();
    let reproducer = trial.blame(&[vec![lua.driver], lua.library].concat(), |chain, blame| {
        println!("found after {:.1?}", start.elapsed());
        assert_blames(blame, "divide-instead", Some("luaV_mod"));
        chain.reduce(blame, REDUCING_TIME).unwrap()
    });
    println!("reduced after {:.1?}", start.elapsed());
    check_reproducer(&reproducer, "divide-instead", Some("luaV_mod"));
}
