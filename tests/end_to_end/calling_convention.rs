//! Generated calls, with gcc compiling one side and callpipe the other.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use callpipe_core::testing::peer;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::host::{IS_X86_HOST, NATIVE_GCC, NATIVE_PIPELINES};
use crate::support::GCC;
use crate::{Folder, run};

const FUNCTIONS: usize = 150;

const SCALARS: [&str; 18] = [
    "_Bool",
    "enum small",
    "char *",
    "function_pointer",
    "double _Complex",
    "long double _Complex",
    "int _Complex",
    "signed char",
    "unsigned char",
    "short",
    "int",
    "unsigned",
    "long",
    "long long",
    "long double",
    "float",
    "double",
    "float _Complex",
];

/// So many lanes of a scalar.
const VECTORS: [(&str, usize); 5] = [
    ("short", 2),
    ("float", 1),
    ("int", 2),
    ("float", 4),
    ("double", 4),
];

/// A type and what follows the member's name, with `_` first if it has no name.
const ODD_MEMBERS: [(&str, &str); 11] = [
    ("int", ":13"),
    ("long long", ":8"),
    ("long long", ":45"),
    ("int", "_:3"),
    ("long", "_:0"),
    ("int", "[0]"),
    ("double", "[0]"),
    ("struct {}", ""),
    ("struct {}", "[2]"),
    ("union {}", ""),
    ("float", " __attribute__((aligned(8)))"),
];

/// The scalars that only some targets have.
type Extras = &'static [&'static str];

const PRELUDE: &str = "enum small { LAST = 127 };
typedef void (*function_pointer)(void);
#define VALUE(x, n) (__typeof__(0, x))(n)
#define SET(x, n) x = VALUE(x, n);
#define CHECK(x, n) if (x != VALUE(x, n)) __builtin_trap();
";

#[derive(Clone, Debug)]
enum Type {
    Scalar(&'static str),
    /// So many lanes of a scalar.
    Vector(&'static str, usize),
    /// `struct` or `union`, with any attribute, and each member with its array length or bit width.
    Record(&'static str, Vec<(Type, &'static str)>),
}

fn any_type(extras: Extras) -> impl Strategy<Value = Type> {
    let scalars = SCALARS.iter().chain(extras).map(|name| Type::Scalar(name));
    let vectors = VECTORS.map(|(lane, count)| Type::Vector(lane, count));
    // Floats come often, since they have the most rules.
    prop_oneof![
     3 => prop::sample::select(&["float", "double"][..]).prop_map(Type::Scalar),
     7 => prop::sample::select(Vec::from_iter(scalars.chain(vectors))),
    ]
    .prop_recursive(2, 5, 3, |inner| {
        let member = prop_oneof![
            12 => (inner, prop::sample::select(&["", "", "", "", "", "[1]", "[2]", "[3]"][..])),
            5 => prop::sample::select(&ODD_MEMBERS[..])
                .prop_map(|(ty, width)| (Type::Scalar(ty), width)),
        ];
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
    // A struct whose members all lack names is undefined (C17 6.7.2.1p8).
    .prop_filter("only padding", |ty| {
        !ty.leaves(String::new()).is_empty() || !ty.spelling().contains(':')
    })
}

impl Type {
    fn spelling(&self) -> String {
        match self {
            Type::Scalar(name) => (*name).into(),
            Type::Vector(lane, count) => {
                format!("__typeof__({lane} __attribute__((vector_size({count} * sizeof({lane})))))")
            }
            Type::Record(keyword, members) => {
                let members = members
                    .iter()
                    .enumerate()
                    .map(|(index, (ty, suffix))| match suffix.strip_prefix('_') {
                        Some(width) => format!("{} {width}; ", ty.spelling()),
                        None => format!("{} m{index}{suffix}; ", ty.spelling()),
                    });
                format!("{keyword} {{ {}}}", members.collect::<String>())
            }
        }
    }

    /// The expression for each scalar in a value of this type; of a union, those of its first member.
    fn leaves(&self, path: String) -> Vec<String> {
        let (keyword, members) = match self {
            Type::Scalar(name) if name.ends_with("_Complex") => {
                return vec![format!("__real__ {path}"), format!("__imag__ {path}")];
            }
            Type::Scalar(name) if name.ends_with("{}") => return Vec::new(),
            Type::Scalar(_) => return vec![path],
            Type::Vector(_, count) => {
                return (0..*count).map(|lane| format!("{path}[{lane}]")).collect();
            }
            Type::Record(keyword, members) => (keyword, members),
        };
        let members = members
            .iter()
            .enumerate()
            .filter(|(_, (_, suffix))| !suffix.starts_with('_'))
            .take(if *keyword == "union" { 1 } else { usize::MAX });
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

/// The types of a function's result and arguments, and the index of the first that is variadic.
type Signature = (Vec<Type>, usize);

/// Each kind of member beside one float and beside two, which is where most of the rules are.
fn beside_floats(extras: Extras) -> impl Iterator<Item = Signature> {
    let scalars = SCALARS
        .iter()
        .chain(extras)
        .map(|name| (Type::Scalar(name), ""));
    let vectors = VECTORS.map(|(lane, count)| (Type::Vector(lane, count), ""));
    let odd = ODD_MEMBERS.map(|(name, suffix)| (Type::Scalar(name), suffix));
    scalars.chain(vectors).chain(odd).map(|member| {
        let [float, double] = ["float", "double"].map(|name| (Type::Scalar(name), ""));
        let records = [
            vec![double, member.clone()],
            vec![member.clone(), float.clone()],
            vec![float.clone(), member, float],
        ]
        .map(|members| Type::Record("struct", members));
        ([&records[..1], &records].concat(), usize::MAX)
    })
}

/// A file that calls functions with known values, and one that defines them and checks those.
fn generate(extras: Extras) -> (String, String) {
    let mut runner = TestRunner::deterministic();
    let (mut caller, mut callee, mut main) =
        (String::from(PRELUDE), String::from(PRELUDE), String::new());
    let any_signature = (prop::collection::vec(any_type(extras), 2..16), 2..32usize);
    let random = (0..FUNCTIONS).map(|_| any_signature.new_tree(&mut runner).unwrap().current());
    for (function, (types, named)) in beside_floats(extras).chain(random).enumerate() {
        let is_promoted = |ty: &Type| {
            matches!(
                ty,
                Type::Scalar("_Bool" | "signed char" | "unsigned char" | "short" | "float")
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

/// Runs each side, as each of `pipelines` compiles it, with the other as gcc does.
fn call_each_other(gcc: &Path, flags: &str, extras: Extras, pipelines: &[impl AsRef<str>]) {
    let (caller, callee) = generate(extras);
    let folder = Folder::with(&[("caller.c", &caller), ("callee.c", &callee)]);
    for (theirs, ours) in [("caller.c", "callee.c"), ("callee.c", "caller.c")] {
        run(Command::new(gcc)
            .args(flags.split(' '))
            .args(["-w", "-Wno-psabi", "-fno-pie", "-c", theirs, "-o", "gcc.o"])
            .current_dir(folder.path("")))
        .success();
        for pipeline in pipelines {
            let arguments = format!("run {} gcc.o {ours}", pipeline.as_ref());
            folder.callpipe(&arguments).success();
        }
    }
}

#[test]
fn gcc_and_callpipe_can_call_each_other() {
    let Some(gcc) = peer(GCC) else { return };
    for (target, march, abi) in [
        ("riscv64", "rv64gc", "lp64d"),
        ("riscv32", "rv32gc", "ilp32d"),
        ("riscv32", "rv32gc", "ilp32f"),
        ("riscv32", "rv32im", "ilp32"),
    ] {
        let pipelines = ["fast", "full"]
            .map(|pipeline| format!("{pipeline} --target {target} --march {march} --mabi {abi}"));
        call_each_other(
            &gcc,
            &format!("-march={march} -mabi={abi}"),
            if target == "riscv64" {
                &["__int128"]
            } else {
                &[]
            },
            &pipelines,
        );
    }
}

#[test]
fn gcc_and_callpipe_can_call_each_other_on_x86_64() {
    if IS_X86_HOST && let Some(gcc) = peer(NATIVE_GCC) {
        call_each_other(&gcc, "-m64", &["__int128", "_Float128"], NATIVE_PIPELINES);
    }
}

/// A vector of 32 bytes then has a register.
#[test]
#[cfg(target_arch = "x86_64")]
fn gcc_and_callpipe_can_call_each_other_with_avx() {
    if IS_X86_HOST
        && std::arch::is_x86_feature_detected!("avx2")
        && let Some(gcc) = peer(NATIVE_GCC)
    {
        let pipelines = [
            "fast --target x86_64 --march x86-64+avx",
            "x86-64 --march x86-64+avx2",
        ];
        call_each_other(&gcc, "-mavx2", &["_Float128"], &pipelines);
    }
}

/// What the generated calls never do, and gcc's code does only by chance.
#[test]
fn x86_64_assumes_no_more_of_the_other_side_than_the_abi_promises() {
    let other = "
        .globl junk_above, call_with_junk, vector_registers
        junk_above: movl $0x12345680, %eax; ret
        call_with_junk: movq %rdi, %rax; movl $0x12345680, %edi; movl $0x7701, %esi; jmp *%rax
        vector_registers: movzbl %al, %eax; ret
    ";
    let ours = "
        signed char junk_above(void);
        int call_with_junk(int (*)(unsigned char, _Bool)), vector_registers();
        static int add(unsigned char byte, _Bool truth) { return byte + truth; }
        char before = 1, large[16] = {1};
        int main(void) {
            char *volatile address = large;
            return junk_above() != -128 || call_with_junk(add) != 129
                || vector_registers(1.0, 2, 3.0) != 2 || (long)address % 16 != 0;
        }
    ";
    let folder = Folder::with(&[("other.s", other), ("ours.c", ours)]);
    for pipeline in NATIVE_PIPELINES {
        folder
            .callpipe(&format!("run {pipeline} ours.c other.s"))
            .success();
    }
}

#[test]
fn only_x86_64_has_the_extended_format() {
    let text = "ir 1 riscv64\nfunction @f(f80 %x) -> f80 {\nreturn %x\n}";
    Folder::with(&[("a.ir", text)])
        .callpipe("run fast a.ir")
        .fails(1, &["the target `riscv64` has no `f80`", "a.ir:2:"]);
}
