//! Tests of the embedded C library.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use callpipe::asm::Binding;
use callpipe::asm::object::Definition;
use callpipe::engine::testing::{peer, run};
use callpipe::engine::{Session, Sources, Target};
use callpipe::libc::{family_of, member_defining, members};
use callpipe::link::MemberForm;
use callpipe::machine::Outcome;

/// The widest target, the default narrow one, and one with no multiplier, atomics or FPU.
const PROCESSORS: [(&str, &str); 3] = [
    ("riscv64", "rv64gc"),
    ("riscv32", "rv32gc"),
    ("riscv32", "rv32i"),
];

const X86: (&str, &str) = ("x86_64", "x86-64");

const LIBRARY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/passes/link/libc");

fn target((name, march): (&str, &str)) -> Target {
    Target::new(name, Some(march), None).unwrap()
}

/// The members that a family of targets uses: none of another's, and none that it replaces.
fn members_of(family: &str) -> impl Iterator<Item = &'static str> {
    members().filter_map(move |(path, names)| {
        let (kept, replaced): (Vec<_>, Vec<_>) =
            names.partition(|name| member_defining(name, family) == Some(path));
        // Linking both a member and its replacement would define a symbol twice.
        assert!(
            replaced.is_empty() || kept.iter().all(|name| name.starts_with("__")),
            "{family} replaces only a part of {path}"
        );
        (replaced.is_empty() && family_of(path).is_none_or(|own| own == family)).then_some(path)
    })
}

/// The global symbols that each member defines, and those that the members need, on one processor.
fn survey(processor: (&str, &str)) -> (Vec<(&'static str, &'static str)>, BTreeSet<&'static str>) {
    let session = Session::new(Arc::new(Sources::default()), target(processor));
    let (mut defined, mut needed) = (Vec::new(), BTreeSet::new());
    let has_part_for_threads = |path: &&str| {
        let source = std::fs::read_to_string(Path::new(LIBRARY).join(path)).unwrap_or_default();
        source.contains("__THREADS__") || source.contains("LOCK(")
    };
    let members = || members_of(session.target().family);
    let threaded = members()
        .filter(has_part_for_threads)
        .map(|path| (path, true));
    for (path, is_threaded) in members().map(|path| (path, false)).chain(threaded) {
        // What a dynamic program's start-up code defines includes all that a static one's does.
        let form = MemberForm {
            is_position_independent: path.ends_with("/start.S"),
            is_threaded,
            ..MemberForm::default()
        };
        let object = callpipe::libc::compile_member(path, form, &session);
        let object = object.unwrap_or_else(|error| {
            panic!(
                "{}",
                error
                    .into_diagnostic()
                    .unwrap()
                    .render(session.sources(), false)
            )
        });
        for (symbol, name) in object
            .symbols
            .iter()
            .filter_map(|symbol| Some((symbol, symbol.global_name()?.as_str())))
        {
            if symbol.definition != Definition::Undefined {
                defined.push((path, name));
            } else if symbol.binding != Binding::Weak {
                needed.insert(name);
            }
        }
    }
    (defined, needed)
}

/// To add a member, give it a line with no symbols and run this with `CALLPIPE_UPDATE_INDEX` set.
#[test]
fn the_index_lists_what_each_member_defines() {
    let mut actual: BTreeMap<_, BTreeSet<_>> =
        members().map(|(path, _)| (path, BTreeSet::new())).collect();
    let surveys = std::thread::scope(|scope| {
        [PROCESSORS[0], PROCESSORS[2], X86]
            .map(|processor| scope.spawn(move || survey(processor)))
            .map(|thread| thread.join().unwrap())
    });
    for (defined, mut needed) in surveys {
        for (path, name) in defined {
            actual.get_mut(path).unwrap().insert(name);
            needed.remove(name);
        }
        needed.retain(|name| {
            !matches!(*name, "main" | "__global_pointer$") && !name.contains("_array_")
        });
        assert!(needed.is_empty(), "no member defines {needed:?}");
    }
    let mut owners = BTreeMap::new();
    for (path, name) in actual
        .iter()
        .flat_map(|(path, names)| names.iter().map(move |name| (path, name)))
    {
        assert_eq!(
            owners.insert((name, family_of(path)), path),
            None,
            "{path} also defines {name}"
        );
    }
    if std::env::var_os("CALLPIPE_UPDATE_INDEX").is_some() {
        let lines = actual.iter().map(|(path, names)| {
            names
                .iter()
                .fold(format!("{path}:"), |line, name| line + " " + name)
                + "\n"
        });
        return std::fs::write(
            Path::new(LIBRARY).join("index.txt"),
            lines.collect::<String>(),
        )
        .unwrap();
    }
    for (path, listed) in members() {
        assert_eq!(listed.collect::<BTreeSet<_>>(), actual[path], "{path}");
    }
}

fn outcome_of(processor: (&str, &str), folder: &Path, name: &str) -> Outcome {
    let pipeline = format!(
        "extends = \"fast\"\n[options.preprocess]\ninclude = [{folder:?}]\n[options.lower]\ncontract = false"
    );
    let run = run(
        target(processor),
        &pipeline,
        &[(name, std::fs::read(folder.join(name)).unwrap())],
    );
    let outputs = run.outputs.unwrap_or_else(|| panic!("{}", run.messages));
    let outcome: &Outcome = outputs[0].downcast_ref().unwrap();
    assert_eq!(outcome.exit_code, 0, "{processor:?}: {}", run.messages);
    outcome.clone()
}

fn output_of(processor: (&str, &str), folder: &Path, name: &str) -> String {
    String::from_utf8_lossy(&outcome_of(processor, folder, name).output).into_owned()
}

/// What a program prints when `gcc` builds it with glibc. Without an emulator, the host runs it.
fn glibc_output(source: &Path, gcc: &Path, emulator: Option<&Path>) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let reference = scratch.path().join("reference");
    let mut build = Command::new(gcc);
    build
        .args(["-w", "-static", "-fno-builtin", "-ffp-contract=off", "-o"])
        .args([&reference, source])
        .arg("-lm");
    assert!(build.status().unwrap().success());
    let mut command = Command::new(emulator.unwrap_or(&reference));
    command
        .args(emulator.map(|_| &reference))
        .current_dir(scratch.path());
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

/// Checks that a program prints what it does with glibc, on these processors and on x86-64.
fn compare_with_glibc(name: &str, processors: &[(&str, &str)]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/libc");
    let outputs: Vec<_> = processors
        .iter()
        .map(|&processor| (processor, output_of(processor, &folder, name)))
        .collect();
    let expected = match (peer("riscv64-linux-gnu-gcc"), peer("qemu-riscv64")) {
        (Some(gcc), Some(qemu)) => glibc_output(&folder.join(name), &gcc, Some(&qemu)),
        // The targets must at least agree with each other.
        _ => outputs[0].1.clone(),
    };
    assert_all_print(&expected, outputs);
    if cfg!(all(target_arch = "x86_64", target_os = "linux"))
        && let Some(gcc) = peer("x86_64-linux-gnu-gcc")
    {
        let expected = glibc_output(&folder.join(name), &gcc, None);
        assert_all_print(&expected, vec![(X86, output_of(X86, &folder, name))]);
    }
}

fn assert_all_print(expected: &str, outputs: Vec<((&str, &str), String)>) {
    for ((target, march), output) in outputs {
        let expected: Vec<_> = expected
            .lines()
            .filter(|line| target != "riscv32" || !line.starts_with("128 bits"))
            .collect();
        assert_eq!(
            output
                .lines()
                .zip(&expected)
                .find(|(ours, theirs)| ours != *theirs),
            None,
            "{march}"
        );
        assert_eq!(output.lines().count(), expected.len(), "{march}");
    }
}

#[test]
fn numbers_are_printed_and_parsed_exactly() {
    // Rounding modes need an FPU.
    compare_with_glibc("numbers_as_text.c", &PROCESSORS[..2]);
}

#[test]
fn the_heap_strings_and_sorting_agree_with_glibc() {
    compare_with_glibc("memory_and_sorting.c", &PROCESSORS[..2]);
}

#[test]
fn the_compilers_helpers_agree_with_libgcc() {
    compare_with_glibc("arithmetic_helpers.c", &PROCESSORS);
}

#[test]
fn streams_files_and_exit_agree_with_glibc() {
    compare_with_glibc("files_and_exit.c", &PROCESSORS);
}

#[test]
fn signals_threads_and_rounding_agree_with_glibc() {
    compare_with_glibc("processor.c", &PROCESSORS[..2]);
}

#[test]
fn mathematics_and_characters_agree_with_glibc() {
    compare_with_glibc("mathematics.c", &PROCESSORS);
}

#[test]
fn dates_agree_with_glibc() {
    compare_with_glibc("dates.c", &PROCESSORS[..2]);
}

#[test]
fn regular_expressions_agree_with_glibc() {
    compare_with_glibc("regular_expressions.c", &PROCESSORS[..2]);
}

#[test]
fn options_formats_and_generators_agree_with_glibc() {
    compare_with_glibc("gnu_habits.c", &PROCESSORS[..2]);
}

#[test]
fn scanf_faults_on_a_null_pointer() {
    for format in ["%d", "%lf", "%s", "%c", "%[5]", "%n", "%p", "%ms"] {
        let source = format!(
            "int sscanf(const char *, const char *, ...);
             int main(void) {{ sscanf(\"5\", \"{format}\", (void *)0); }}"
        );
        let inputs = [("null.c", source.into_bytes())];
        let outputs = run(target(PROCESSORS[0]), "extends = 'fast'", &inputs).outputs;
        let outcome = outputs.unwrap().remove(0).expect::<Outcome>();
        assert_eq!(outcome.exit_code, 139, "{format}");
    }
}

/// The program under test records its calls, and one that is built with the host's glibc judges them.
#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn mathematical_functions_keep_their_bounds_and_edges() {
    let Some(gcc) = peer("x86_64-linux-gnu-gcc") else {
        return;
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/libc/accuracy");
    let scratch = tempfile::tempdir().unwrap();
    let [judge, records] = ["judge", "records"].map(|name| scratch.path().join(name));
    let mut build = Command::new(gcc);
    build.args(["-w", "-fno-builtin", "-o"]);
    build.args([&judge, &folder.join("judge.c")]).arg("-lm");
    assert!(build.status().unwrap().success());
    for processor in [PROCESSORS[0], X86] {
        std::fs::write(&records, outcome_of(processor, &folder, "sample.c").output).unwrap();
        let input = std::fs::File::open(&records).unwrap();
        let verdict = Command::new(&judge).stdin(input).output().unwrap();
        let table = String::from_utf8_lossy(&verdict.stdout);
        assert!(verdict.status.success(), "{processor:?}\n{table}");
    }
}

#[test]
fn paths_mappings_and_signals_agree_with_linux() {
    compare_with_glibc("system_calls.c", &PROCESSORS[..2]);
}
