//! The engine on a toy language, in which each line of a file is a function and holds a number.

use std::fmt::{self, Write};

use callpipe_core::testing::{Run, run};
use callpipe_core::{
    About, AnyArtifact, Artifact, Context, Diagnostic, FileFormat, FunctionPass, Json, Module,
    Name, NoOptions, Origin, Pass, Printer, Registration, Result, Session, Target, register,
};

struct Numbers(Vec<u64>);

impl Artifact for Numbers {
    const KIND: &'static str = "numbers";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        write!(out, "{:?}", self.0)
    }

    fn to_json(&self, _: &Session) -> Json {
        self.0.clone().into()
    }

    fn revision(&self) -> Option<u64> {
        Some(self.0.iter().sum())
    }
}

impl Module for Numbers {
    type Header = ();
    type Function = u64;

    fn split(self) -> ((), Vec<u64>) {
        ((), self.0)
    }

    fn join((): (), functions: Vec<u64>) -> Self {
        Self(functions)
    }

    fn function_name(number: &u64) -> Option<Name> {
        Some(Name::new(&format!("f{number}")))
    }
}

register!(FileFormat {
    kind: Numbers::KIND,
    extensions: &["n"],
    magic: None,
    read: |file, _| Ok(AnyArtifact::new(Numbers(
        String::from_utf8_lossy(file.bytes())
            .lines()
            .flat_map(str::parse)
            .collect()
    ))),
});

struct Halve;

register!(Registration::function_pass::<Halve>());

impl FunctionPass for Halve {
    const ABOUT: About = About::new("halve", "Halves even numbers");
    type On = Numbers;
    type Options = NoOptions;

    fn run(number: &mut u64, (): &(), _: &NoOptions, cx: &Context) -> Result<()> {
        assert_ne!(*number, 0, "zero has no end");
        if *number > 1000 {
            cx.report(Diagnostic::warning(
                Origin::NONE,
                format!("{number} is large"),
            ));
        }
        cx.count("halved", usize::from(number.is_multiple_of(2)));
        *number /= 2 - *number % 2;
        Ok(())
    }
}

struct Gather;

register!(Registration::pass::<Gather>());

impl Pass for Gather {
    const ABOUT: About = About::new("gather", "Joins all files");
    type In = Vec<Numbers>;
    type Out = Numbers;
    type Options = NoOptions;

    fn run(files: Vec<Numbers>, _: &NoOptions, _: &Context) -> Result<Numbers> {
        Ok(Numbers(files.into_iter().flat_map(|file| file.0).collect()))
    }
}

fn toy(pipeline: &str, files: &[(&str, &str)]) -> Run {
    run(Target::custom("toy", "toy", 64, "", ""), pipeline, files)
}

#[test]
fn branches_stay_apart_until_a_pass_joins_them_in_order() {
    let files = [("a.n", "4\n6"), ("b.n", "8")];
    assert_eq!(toy("passes = ['halve']", &files).text(), "[2, 3][4]");
    assert_eq!(
        toy("passes = ['halve', 'gather', 'halve']", &files).text(),
        "[1, 3, 2]"
    );
}

#[test]
fn a_repeated_group_stops_at_a_fixed_point_or_at_its_limit() {
    let ran = toy(
        "passes = ['all']\n[groups.all]\npasses = ['halve']\nrepeat = 3",
        &[("a.n", "64\n6")],
    );
    assert_eq!(ran.text(), "[8, 3]");
    let ran = toy(
        "passes = ['all']\n[groups.all]\npasses = ['halve']\nrepeat = 900",
        &[("a.n", "1001")],
    );
    assert_eq!(ran.messages.matches("is large").count(), 1);
}

#[test]
fn counters_add_up_over_functions_files_and_rounds() {
    let ran = toy(
        "passes = ['halve', 'all', 'gather']\n[groups.all]\npasses = ['halve']\nrepeat = 9",
        &[("a.n", "8\n6\n5"), ("b.n", "4")],
    );
    let counted = ran
        .passes
        .iter()
        .map(|pass| Vec::from_iter(pass.counters.iter()));
    assert_eq!(
        Vec::from_iter(counted),
        [vec![("halved", 3)], vec![("halved", 3)], vec![]]
    );
}

#[test]
fn diagnostics_come_in_source_order() {
    let numbers: Vec<_> = (1001..1400).map(|number| number.to_string()).collect();
    let ran = toy(
        "passes = ['halve', 'gather']",
        &[
            ("a.n", &numbers[..200].join("\n")),
            ("b.n", &numbers[200..].join("\n")),
        ],
    );
    assert_eq!(
        ran.messages
            .lines()
            .map(|line| line.split(' ').nth(1).unwrap())
            .collect::<Vec<_>>(),
        numbers
    );
}

#[test]
fn a_panic_names_the_pass_and_the_function() {
    let ran = toy("passes = ['halve', 'halve']", &[("a.n", "5\n0")]);
    assert!(ran.outputs.is_none());
    assert!(
        ran.messages.contains("`halve#1`, on the function `f0`")
            && ran.messages.contains("zero has no end"),
        "{}",
        ran.messages
    );
}

#[test]
fn groups_that_multiply_are_refused_quickly() {
    let groups: String = (0..30)
        .map(|level| format!("[groups.g{level}]\npasses = ['g{0}', 'g{0}']\n", level + 1))
        .collect();
    assert!(
        toy(&format!("passes = ['g0']\n{groups}"), &[])
            .messages
            .contains("limited to 10000 passes")
    );
}
