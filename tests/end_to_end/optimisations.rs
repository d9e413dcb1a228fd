//! Each optimisation on a small function, and all of them in random orders.

use std::fs;

use callpipe::codegen::FRAMED;
use callpipe_core::Registration;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::cases::expected_output;
use crate::host::any_target;
use crate::support::{callpipe, files_in, program};
use crate::{Folder, run};

/// The passes that take and make `kind`, and that no pipeline needs.
fn optional_passes(kind: &str) -> Vec<&'static str> {
    let built_in = |pass: &&&Registration| {
        pass.takes == [kind] && pass.makes == kind && pass.about.provides.is_empty()
    };
    let listed = concat!(
        include_str!("../../pipelines/full.toml"),
        include_str!("../../pipelines/small.toml")
    );
    let names = Registration::all()
        .iter()
        .filter(built_in)
        .map(|pass| pass.about.name);
    names
        .filter(|name| {
            listed.contains(&format!("\"{name}\""))
                || program(&format!("optimisations/{name}.c")).exists()
        })
        .collect()
}

fn pipeline(on_ir: &[&str], on_machine_ir: &[&str]) -> String {
    let front = ["preprocess", "lex", "parse", "check", "lower", "ssa"];
    let back = [
        "codegen",
        "asm-pass1",
        "asm-pass2",
        "link",
        "load",
        "execute",
    ];
    let needs_frame = |name: &&str| {
        let mut all = Registration::all().iter();
        all.any(|pass| pass.about.name == *name && pass.about.requires.contains(&FRAMED))
    };
    let (late, early): (Vec<_>, Vec<_>) = on_machine_ir.iter().copied().partition(needs_frame);
    let passes = [
        &front,
        on_ir,
        &["select"],
        &early,
        &["regalloc", "frame"],
        &late,
        &back,
    ];
    format!("target = \"riscv64\"\npasses = {:?}", passes.concat())
}

/// `optimisations/NAME.c` is a program that exits with 0, and whose first line lists the passes
/// that prepare it for the pass of that name. A second line `// Options: …` has those of `run`.
#[test]
fn each_pass_has_a_snapshot_of_before_and_after() {
    let (on_ir, on_machine_ir) = (optional_passes("ir"), optional_passes("machine-ir"));
    for &name in on_ir.iter().chain(&on_machine_ir) {
        let source = fs::read_to_string(program(&format!("optimisations/{name}.c"))).unwrap();
        let preparation: Vec<_> = source.lines().next().unwrap().split(' ').skip(2).collect();
        let options = source
            .lines()
            .find_map(|it| it.strip_prefix("// Options: "));
        let options = options.unwrap_or_default();
        let (before, after, kind) = match on_ir.contains(&name) {
            true => (
                pipeline(&preparation, &[]),
                pipeline(&[&preparation[..], &[name]].concat(), &[]),
                "ir",
            ),
            false => (
                pipeline(&preparation, &[]),
                pipeline(&preparation, &[name]),
                "assembly",
            ),
        };
        let folder = Folder::with(&[
            ("a.c", &source),
            ("before.toml", &before),
            ("after.toml", &after),
        ]);
        folder
            .callpipe(&format!("run after.toml a.c --verify-each {options}"))
            .success();
        let [before, after] = ["before", "after"].map(|side| {
            let text = folder
                .callpipe(&format!("run {side}.toml a.c --emit {kind} {options}"))
                .success();
            text.split("\n\n")
                .filter(|part| !part.contains("main") && !part.starts_with("ir "))
                .collect::<Vec<_>>()
                .join("\n\n")
        });
        assert_ne!(before, after, "`{name}` changes nothing in its own example");
        insta::with_settings!({ snapshot_path => "../../snapshots/optimisations", prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, format!("before:\n{before}\n\nafter:\n{after}"));
        });
    }
}

fn any_order(kind: &str, longest: usize) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(optional_passes(kind)), 0..longest)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() })]

    #[test]
    fn any_order_gives_right_code(
        on_ir in any_order("ir", 40),
        on_machine_ir in any_order("machine-ir", 6),
        case in prop::sample::select([files_in(&program("cases"), &["c"]), files_in(&program("optimisations"), &["c"])].concat()),
        target in any_target(),
    ) {
        let folder = Folder::with(&[("random.toml", &pipeline(&on_ir, &on_machine_ir))]);
        let ran = run(callpipe().arg("run").arg(folder.path("random.toml")).arg(&case).args(["--verify-each", "--target", target]));
        prop_assert_eq!(ran.status, 0, "{}", ran.errors);
        prop_assert_eq!(ran.output, expected_output(&case, target));
    }
}
