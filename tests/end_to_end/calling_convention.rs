//! Generated calls, with gcc compiling one side and callpipe the other.

use std::fmt::Write;
use std::process::Command;

use callpipe_core::testing::peer;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::GCC;
use crate::{Folder, run};

const FUNCTIONS: usize = 150;

/// Floats are listed often, since they have the most rules.
const SCALARS: [&str; 14] = [
    "signed char",
    "unsigned char",
    "short",
    "int",
    "unsigned",
    "long",
    "long long",
    "long double",
    "float",
    "float",
    "float",
    "double",
    "double",
    "float _Complex",
];

#[derive(Clone, Debug)]
enum Type {
    Scalar(&'static str),
    /// `struct` or `union`, with any attribute, and each member with its array length or bit width.
    Record(&'static str, Vec<(Type, &'static str)>),
}

fn any_type() -> impl Strategy<Value = Type> {
    prop::sample::select(&SCALARS[..])
        .prop_map(Type::Scalar)
        .prop_recursive(2, 5, 3, |inner| {
            let member = prop_oneof![
                12 => (inner, prop::sample::select(&["", "", "", "", "", "[1]", "[2]", "[3]"][..])),
                1 => Just((Type::Scalar("int"), ":13")),
            ];
            // gcc 12 does not skip an array of empty structs when it flattens, though the psABI says to.
            let member = member.prop_filter("empty array", |(ty, suffix)| {
                suffix.is_empty() || !ty.leaves(String::new()).is_empty()
            });
            let keyword = prop::sample::select(
                &[
                    "struct",
                    "struct",
                    "struct",
                    "struct",
                    "union",
                    "struct __attribute__((packed))",
                ][..],
            );
            (keyword, prop::collection::vec(member, 0..4))
                .prop_map(|(keyword, members)| Type::Record(keyword, members))
        })
}

impl Type {
    fn spelling(&self) -> String {
        match self {
            Type::Scalar(name) => (*name).into(),
            Type::Record(keyword, members) => {
                let members = members
                    .iter()
                    .enumerate()
                    .map(|(index, (ty, suffix))| format!("{} m{index}{suffix}; ", ty.spelling()));
                format!("{keyword} {{ {}}}", members.collect::<String>())
            }
        }
    }

    /// The expression for each scalar in a value of this type; of a union, those of its first member.
    fn leaves(&self, path: String) -> Vec<String> {
        let Type::Record(keyword, members) = self else {
            return vec![path];
        };
        let members = members
            .iter()
            .take(if *keyword == "union" { 1 } else { usize::MAX })
            .enumerate();
        let of_member = |(index, (ty, suffix)): (usize, &(Type, &str))| match suffix
            .trim_matches(['[', ']'])
            .parse()
        {
            Ok(length) => (0..length)
                .flat_map(|element: usize| ty.leaves(format!("{path}.m{index}[{element}]")))
                .collect(),
            Err(_) => ty.leaves(format!("{path}.m{index}")),
        };
        members.flat_map(of_member).collect()
    }
}

/// A file that calls functions with known values, and one that defines them and checks those.
fn generate() -> (String, String) {
    let mut runner = TestRunner::deterministic();
    let prelude = "#define SET(x, n) x = (__typeof__(+x))(n);\n#define CHECK(x, n) if (x != (__typeof__(+x))(n)) __builtin_trap();\n";
    let (mut caller, mut callee, mut main) =
        (String::from(prelude), String::from(prelude), String::new());
    for function in 0..FUNCTIONS {
        // The first type is the result's, and the arguments from `named` on are variadic.
        let (types, named) = (prop::collection::vec(any_type(), 2..16), 2..32usize)
            .new_tree(&mut runner)
            .unwrap()
            .current();
        let is_promoted = |ty: &Type| {
            matches!(
                ty,
                Type::Scalar("signed char" | "unsigned char" | "short" | "float")
            )
        };
        let types: Vec<_> = types
            .into_iter()
            .enumerate()
            .filter(|(index, ty)| *index < named || !is_promoted(ty))
            .map(|(_, ty)| ty)
            .collect();
        let each = |action: &str, index: usize| -> String {
            let leaves = types[index].leaves(format!("v{index}"));
            leaves
                .iter()
                .enumerate()
                .map(|(leaf, path)| {
                    format!(
                        "{action}({path}, {}) ",
                        (index * 7 + leaf * 3 + function) % 120
                    )
                })
                .collect()
        };
        let declare = |index: usize| format!("t{function}_{index} v{index}");
        let typedefs = types
            .iter()
            .enumerate()
            .map(|(index, ty)| format!("typedef {} t{function}_{index};\n", ty.spelling()));
        let parameters: Vec<_> = (1..types.len().min(named))
            .map(declare)
            .chain((named < types.len()).then(|| "...".into()))
            .collect();
        let head = format!(
            "{}t{function}_0 f{function}({})",
            typedefs.collect::<String>(),
            parameters.join(", ")
        );

        writeln!(callee, "{head} {{ {}; __builtin_va_list list;", declare(0)).unwrap();
        writeln!(caller, "{head};\nvoid call{function}(void) {{").unwrap();
        for index in 1..types.len() {
            if index == named {
                writeln!(callee, "__builtin_va_start(list, v{});", named - 1).unwrap();
            }
            if index >= named {
                writeln!(
                    callee,
                    "{} = __builtin_va_arg(list, t{function}_{index});",
                    declare(index)
                )
                .unwrap();
            }
            writeln!(callee, "{}", each("CHECK", index)).unwrap();
            writeln!(caller, "{}; {}", declare(index), each("SET", index)).unwrap();
        }
        writeln!(callee, "{} return v0; }}", each("SET", 0)).unwrap();
        let arguments: Vec<_> = (1..types.len()).map(|index| format!("v{index}")).collect();
        writeln!(
            caller,
            "{} = f{function}({}); {} }}",
            declare(0),
            arguments.join(", "),
            each("CHECK", 0)
        )
        .unwrap();
        write!(main, "call{function}(); ").unwrap();
    }
    (
        format!("{caller}int main(void) {{ {main} return 0; }}\n"),
        callee,
    )
}

#[test]
fn gcc_and_callpipe_can_call_each_other() {
    let Some(gcc) = peer(GCC) else { return };
    let (caller, callee) = generate();
    let folder = Folder::with(&[("caller.c", &caller), ("callee.c", &callee)]);
    for (target, march, abi) in [
        ("riscv64", "rv64gc", "lp64d"),
        ("riscv32", "rv32gc", "ilp32d"),
        ("riscv32", "rv32im", "ilp32"),
    ] {
        for (theirs, ours) in [("caller.c", "callee.c"), ("callee.c", "caller.c")] {
            let flags = [format!("-march={march}"), format!("-mabi={abi}")];
            run(Command::new(&gcc)
                .args(flags)
                .args(["-w", "-Wno-psabi", "-fno-pie", "-c", theirs, "-o", "gcc.o"])
                .current_dir(folder.path("")))
            .success();
            for pipeline in ["fast", "full"] {
                folder
                    .callpipe(&format!(
                        "run {pipeline} gcc.o {ours} --target {target} --march {march} --mabi {abi}"
                    ))
                    .success();
            }
        }
    }
}
