//! Tests of one pass at a time, on small files of IR.
//!
//! `PASS/NAME.ir` goes through the pass `PASS`, for the target on its first line, and the result is
//! verified. Comments in the file say how to run it, and what must come of it:
//!
//! | Comment | Meaning |
//! |---|---|
//! | `; BEFORE: select regalloc` | Passes to run first |
//! | `; AFTER: dce` | Passes to run on the result, before it is checked |
//! | `; OPTIONS: threshold = 3, late = true` | The options of the pass, as TOML |
//! | `; TARGET: riscv64 rv64gc_zba` | The target, then perhaps its `march` and ABI |
//! | `; UNCHANGED` | The pass leaves the text as it is, and counts nothing |
//! | `; CHECK: text` and its relatives | See [`patterns`] |
//! | `; COUNTER: hoisted 2` | The pass counts just that many |
//! | `; REMARK: text` | One of its remarks has that text |
//!
//! `ONLY=licm/ cargo test --test passes` runs the files whose paths contain `licm/`.

mod patterns;

use std::fs;
use std::path::{Path, PathBuf};

use callpipe::ir;
use callpipe_core::testing::{Run, run_with_remarks};
use callpipe_core::{About, Context, NoOptions, Pass, Registration, Target, register};
use rayon::prelude::*;
use regex_lite::Regex;

/// Gives a pipeline a first pass, so that the text before any other can be printed.
struct Read;

impl Pass for Read {
    const ABOUT: About = About::new("read", "Changes nothing");
    type In = ir::Module;
    type Out = ir::Module;
    type Options = NoOptions;

    fn run(module: ir::Module, _: &NoOptions, _: &Context) -> callpipe_core::Result<ir::Module> {
        Ok(module)
    }
}

register!(Registration::pass::<Read>());

/// One file, with its comments sorted out.
#[derive(Default)]
struct Case<'a> {
    pass: &'a str,
    text: &'a str,
    before: Vec<&'a str>,
    after: Vec<&'a str>,
    options: Vec<&'a str>,
    target: Vec<&'a str>,
    is_unchanged: bool,
    checks: Vec<patterns::Check<'a>>,
    counters: Vec<(&'a str, u64)>,
    remarks: Vec<&'a str>,
}

impl<'a> Case<'a> {
    fn read(pass: &'a str, text: &'a str) -> Result<Self, String> {
        let mut case = Self {
            pass,
            text,
            ..Self::default()
        };
        // Any word in capitals is taken for a directive, so that a misspelt one is noticed.
        let directive = Regex::new(r"(?:^|\s);\s*([A-Z][A-Z0-9_-]{3,})\s*(?::(.*))?$").unwrap();
        for (number, line) in (1..).zip(text.lines()) {
            let Some(found) = directive.captures(line) else {
                continue;
            };
            let rest = found.get(2).map_or("", |rest| rest.as_str().trim());
            match &found[1] {
                "BEFORE" => case.before.extend(rest.split_whitespace()),
                "AFTER" => case.after.extend(rest.split_whitespace()),
                "OPTIONS" => case.options.push(rest),
                "TARGET" => case.target.extend(rest.split_whitespace()),
                "UNCHANGED" => case.is_unchanged = true,
                "REMARK" if !rest.is_empty() => case.remarks.push(rest),
                "COUNTER" => {
                    let parts = rest.split_once(' ');
                    let counter = parts.and_then(|(name, sum)| Some((name, sum.parse().ok()?)));
                    let wrong = || format!("line {number} must give a name and a number");
                    case.counters.push(counter.ok_or_else(wrong)?);
                }
                word => case.checks.push(patterns::Check::new(number, word, rest)?),
            }
        }
        if case.target.is_empty() {
            let header = text.lines().find(|line| line.starts_with("ir "));
            case.target
                .extend(header.and_then(|line| line.split_whitespace().nth(2)));
        }
        if !case.is_unchanged && case.checks.is_empty() {
            return Err("it has neither `CHECK` nor `UNCHANGED`".into());
        }
        Ok(case)
    }

    /// Runs the earlier passes, and then `more`, which are entries of a pipeline's list.
    fn run(&self, more: &[String]) -> Result<Run, String> {
        let word = |index: usize| self.target.get(index).copied();
        let target = Target::new(word(0).unwrap_or_default(), word(1), word(2));
        let target = target.map_err(|_| format!("{:?} is not a target", self.target))?;
        let earlier = ["read"]
            .iter()
            .chain(&self.before)
            .map(|name| format!("{name:?}"));
        let passes = Vec::from_iter(earlier.chain(more.iter().cloned())).join(", ");
        let pipeline = format!("passes = [{passes}]");
        let ran = run_with_remarks(target, &pipeline, &[("test.ir", self.text)]);
        if ran.outputs.is_none() {
            return Err(ran.messages);
        }
        Ok(ran)
    }

    fn check(&self) -> Result<(), String> {
        let options = String::from_iter(self.options.iter().map(|it| format!(", {it}")));
        let mut passes = vec![format!("{{ pass = {:?}{options} }}", self.pass)];
        let mut ran = self.run(&passes)?;
        let counted = Vec::from_iter(ran.passes.last().expect("it ran").counters.iter());
        let before = self.run(&[])?;
        if self.is_unchanged && (before.text() != ran.text() || !counted.is_empty()) {
            let (before, after) = (before.text(), ran.text());
            return Err(format!(
                "it counts {counted:?}, and changes\n{before}\ninto\n{after}"
            ));
        }
        for &(name, expected) in &self.counters {
            let found = counted.iter().find(|(counter, _)| *counter == name);
            if found.map_or(0, |&(_, sum)| sum) != expected {
                return Err(format!(
                    "`{name}` is not {expected} in {counted:?}\n{}",
                    ran.text()
                ));
            }
        }
        let said = ran
            .messages
            .strip_prefix(&before.messages)
            .unwrap_or(&ran.messages);
        // A remark quotes its line of the file, which may hold the very comment.
        let said = Vec::from_iter(said.lines().filter(|line| !line.contains("REMARK:"))).join("\n");
        if let Some(missing) = self.remarks.iter().find(|remark| !said.contains(**remark)) {
            return Err(format!("no remark has `{missing}`:\n{said}"));
        }
        if !self.after.is_empty() {
            passes.extend(self.after.iter().map(|name| format!("{name:?}")));
            ran = self.run(&passes)?;
        }
        let text = ran.text();
        patterns::check(&self.checks, &text).map_err(|why| format!("{why}, in\n{text}"))
    }
}

fn check(pass: &str, text: &str) -> Result<(), String> {
    Case::read(pass, text)?.check()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn every_file() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let only = std::env::var("ONLY").unwrap_or_default();
    let files = entries(&root)
        .into_iter()
        .flat_map(|folder| entries(&folder));
    let name = |path: PathBuf| path.strip_prefix(&root).unwrap().display().to_string();
    let mut names = Vec::from_iter(files.map(name).filter(|name| name.contains(&only)));
    names.sort();
    assert!(!names.is_empty(), "no path contains `{only}`");
    let failure = |name: &String| {
        let (pass, _) = name.split_once('/').unwrap();
        let why = check(pass, &fs::read_to_string(root.join(name)).unwrap()).err()?;
        eprintln!("==> {name}: {why}\n");
        Some(name.clone())
    };
    let failed: Vec<_> = names.par_iter().filter_map(failure).collect();
    assert!(
        failed.is_empty(),
        "of {} files, these fail: {failed:#?}",
        names.len()
    );
}

#[test]
fn a_file_that_is_wrong_or_checks_nothing_fails() {
    let module = "ir 1 riscv64 \"a.c\"\nfunction @f(i32 %x) -> i32 {\n\
                  %dead: i32 = mul %x, %x\nreturn %x\n}\n";
    assert_eq!(check("dce", &format!("{module}; CHECK-NOT: mul")), Ok(()));
    for (comments, complaint) in [
        ("", "neither"),
        ("; UNCHANGED", "changes"),
        ("; CHECK: mul", "`mul`"),
        ("; CHEKC: return", "`CHEKC`"),
        ("; CHECK: return\n; OPTIONS: nothing = 1", "no option"),
        ("; CHECK: return\n; COUNTER: nothing 1", "is not 1"),
        ("; CHECK: return\n; REMARK: nothing at all", "no remark"),
        ("; CHECK: return\n; TARGET: vax", "not a target"),
    ] {
        let why = check("dce", &format!("{module}{comments}")).unwrap_err();
        assert!(why.contains(complaint), "{comments}: {why}");
    }
}
