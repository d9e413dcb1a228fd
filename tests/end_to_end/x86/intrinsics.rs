//! The intrinsics, and functions that are made for another processor than the rest.

use std::fmt::Write;
use std::process::Command;

use callpipe::ir::{Intrinsic, IntrinsicType, Lane};
use callpipe::x86::features::{Feature, Features};
use callpipe_core::testing::peer;

use crate::host::{IS_X86_HOST, NATIVE_GCC, NATIVE_PIPELINES};
use crate::support::program;
use crate::{Folder, assert_has};

/// These differ from run to run, or change or need the state of the processor. They are only
/// compiled here; `intrinsics.c` runs some.
const UNREPEATABLE: &str =
    "undefined rdtsc rdpmc rdrand rdseed csr eflags save rstor etbv monitor mwait";

fn has_any(name: &str, parts: &str) -> bool {
    parts.split(' ').any(|part| name.contains(part))
}

fn spelled(ty: IntrinsicType) -> String {
    let scalar = |lane| match lane {
        Lane::I8 => "char",
        Lane::I16 => "short",
        Lane::I32 => "int",
        Lane::I64 => "long long",
        Lane::F32 => "float",
        Lane::F64 => "double",
    };
    match ty {
        IntrinsicType::Signed(lane) => scalar(lane).into(),
        IntrinsicType::Unsigned(lane) => format!("unsigned {}", scalar(lane)),
        IntrinsicType::Vector(ty) => match (ty.bytes() * 8, ty.lane()) {
            (bits @ 64, _) | (bits, Lane::F32) => format!("__m{bits}"),
            (bits, Lane::F64) => format!("__m{bits}d"),
            (bits, _) => format!("__m{bits}i"),
        },
        _ => "void".into(),
    }
}

/// The letter by which `each-intrinsic.c` makes or reads a `ty`.
fn kind(name: &str, ty: IntrinsicType) -> char {
    let lane = match ty {
        IntrinsicType::Signed(lane) => lane,
        IntrinsicType::Vector(ty) => ty.lane(),
        _ => return 'n',
    };
    match lane {
        // gcc 12 takes a NaN for equal to anything, where Intel's guide does not.
        Lane::F32 if name.contains("comi") => 'F',
        Lane::F64 if name.contains("comi") => 'D',
        Lane::F32 => 'f',
        Lane::F64 => 'd',
        _ if has_any(name, "_bsf _bsr bit_scan") => 'z',
        _ => 'n',
    }
}

/// The ways to write an argument. Each call takes the next of them.
fn arguments(intrinsic: &Intrinsic, index: usize, random: &mut fastrand::Rng) -> Vec<String> {
    let ty = intrinsic.parameters[index];
    let variable = format!("IN({}, {index})", spelled(ty));
    let numbers = match ty {
        IntrinsicType::Pointer { .. } => return vec![format!("(void *)&memory[{}]", index % 3)],
        IntrinsicType::Word(words) => return words.iter().map(|it| format!("{it:?}")).collect(),
        IntrinsicType::OneOf(numbers) => numbers.to_vec(),
        IntrinsicType::Below(_) if intrinsic.name == "_mm_prefetch" => vec![0, 1, 2, 3],
        IntrinsicType::Below(end @ ..=8) => (0..end).collect(),
        IntrinsicType::Below(end) => [16, 16, 32, 256, 256, 256]
            .map(|it| random.u32(..end.min(it)))
            .into(),
        IntrinsicType::Signed(_) if has_any(intrinsic.name, "_slli_ _srli_ _srai_") => {
            return [&variable, "0", "5", "15", "17", "32", "63", "64"]
                .map(String::from)
                .into();
        }
        _ => return vec![variable],
    };
    numbers.iter().map(u32::to_string).collect()
}

/// The text of `cases.h`, and how many intrinsics it runs.
fn cases(host: Features) -> (String, usize) {
    let (mut functions, mut table) = (String::new(), Vec::new());
    let mut random = fastrand::Rng::with_seed(1);
    for (number, intrinsic) in callpipe::x86::intrinsics::all().enumerate() {
        let Intrinsic { name, result, .. } = intrinsic;
        let count = intrinsic.parameters.len();
        let choices = Vec::from_iter((0..count).map(|it| arguments(&intrinsic, it, &mut random)));
        let extension = intrinsic.extension.unwrap_or("sse2");
        _ = writeln!(
            functions,
            "__attribute__((target({extension:?}))) void case{number}(void) {{"
        );
        for call in 0..choices.iter().map(Vec::len).max().unwrap_or(1) {
            let chosen = Vec::from_iter(choices.iter().map(|it| it[call % it.len()].as_str()));
            let text = format!("{name}({})", chosen.join(", "));
            _ = match result {
                IntrinsicType::Void => writeln!(functions, "  {text};"),
                _ if name.contains("_cpu_") => {
                    writeln!(functions, "  out[0].bytes[{}] += !{text};", call % 4)
                }
                _ => writeln!(functions, "  OUT({}, {call}) = {text};", spelled(result)),
            };
        }
        functions += "}\n";

        let types = [result]
            .into_iter()
            .chain(intrinsic.parameters.iter().copied());
        let mut kinds = Vec::from_iter(types.map(|ty| kind(name, ty)));
        if name.contains("gather") {
            kinds[if name.contains("mask") { 3 } else { 2 }] = 'x';
        }
        // The upper half of these is undefined.
        let bytes = if name.contains("_cast") && name.contains("128_") {
            16
        } else {
            32
        };
        if !has_any(name, UNREPEATABLE) && Feature::named(extension).is_none_or(|it| host.has(it)) {
            let kinds = String::from_iter(kinds);
            table.push(format!("{{{name:?}, {kinds:?}, {bytes}, case{number}}}"));
        }
    }
    let text = format!(
        "{functions}static const struct Case cases[] = {{\n{}}};\n",
        table.join(",\n")
    );
    (text, table.len())
}

#[test]
fn each_intrinsic_gives_what_gccs_does() {
    let (Some(_), Some(host), true) = (peer(NATIVE_GCC), Features::of_host(), IS_X86_HOST) else {
        return;
    };
    let source = std::fs::read_to_string(program("x86/each-intrinsic.c")).unwrap();
    let (cases, count) = cases(host);
    let folder = Folder::with(&[("each.c", &source), ("cases.h", &cases)]);
    let output_of = |command: &mut Command| {
        let output = command.current_dir(folder.path("")).output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let flags = [
        "-fno-strict-aliasing",
        "-ffp-contract=off",
        "each.c",
        "-o",
        "each",
    ];
    output_of(
        Command::new(NATIVE_GCC)
            .args(flags)
            .args(["-w", "-m3dnow", "-mprfchw"]),
    );
    let expected = output_of(&mut Command::new(folder.path("each")));
    assert_eq!(expected.lines().count(), count);
    for options in ["-O0", "-O2", "-O2 -march=native"] {
        let command = format!("cc --target x86_64 {options} {}", flags.join(" "));
        folder.callpipe(&command).success();
        let found = output_of(&mut Command::new(folder.path("each")));
        let pairs = expected.lines().zip(found.lines());
        let wrong = Vec::from_iter(pairs.filter(|pair| pair.0 != pair.1).map(|pair| pair.0));
        assert!(
            wrong.is_empty() && found == expected,
            "{options}: {wrong:?}"
        );
    }
}

#[test]
fn programs_choose_their_instructions_as_they_run() {
    let source = std::fs::read_to_string(program("x86/intrinsics.c")).unwrap();
    let folder = Folder::with(&[("a.c", &source)]);
    for pipeline in NATIVE_PIPELINES {
        folder.callpipe(&format!("run {pipeline} a.c")).success();
    }
}

#[test]
fn the_optimiser_sees_through_intrinsics() {
    let source = r#"
        #include <immintrin.h>
        static __m128i turn(__m128i x, int n) { return _mm_slli_epi32(x, n) | _mm_srli_epi32(x, 32 - n); }
        __m128i turned(__m128i x) { return turn(x, 7); }
        int lane(int a, int b) { return _mm_cvtsi128_si32(_mm_shuffle_epi32(_mm_set_epi32(1, a, 2, b), 2)); }
        __m128i twice(__m128i x) { return _mm_add_epi16(_mm_madd_epi16(x, x), _mm_madd_epi16(x, x)); }
        __attribute__((target("avx2"))) static int wide(int *p) {
            return _mm256_movemask_epi8(_mm256_loadu_si256((void *)p));
        }
        int narrow(int *p) { return wide(p) + 1; }"#;
    let folder = Folder::with(&[("a.c", source)]);
    let assembly = folder.callpipe("run x86-64 a.c --emit assembly").success();
    let expected = [
        "pslld   $7",
        "psrld   $25",
        "movq    %rdi, %rax\n        ret",
        "call    wide",
        "vpmovmskb %ymm0",
    ];
    assert_has(&assembly, &expected);
    assert_eq!(assembly.matches("pmaddwd").count(), 1);
    assert!(!assembly.contains("test"), "{assembly}");

    // The text of the IR keeps the instruction and the processor.
    folder
        .callpipe("run x86-64 a.c --emit inline -o b.ir")
        .success();
    let again = folder.callpipe("run x86-64 b.ir --emit assembly").success();
    assert_has(&again, &expected);
}

#[test]
fn what_the_processor_cannot_do_is_refused() {
    for (code, reason) in [
        (
            "void f(__m128i *p) { *p = _mm_abs_epi8(*p); }",
            "`_mm_abs_epi8` needs the extension `ssse3`",
        ),
        (
            "void f(__m128i *p, int n) { *p = _mm_shuffle_epi32(*p, n); }",
            "argument 2 of `_mm_shuffle_epi32` must be an integer constant",
        ),
        (
            "int f(__m128i x) { return _mm_extract_epi16(x, 8); }",
            "from 0 to 7",
        ),
        (
            "int f(__m128 x) { return _mm_movemask_epi8(x); }",
            "argument 1",
        ),
        ("void f(void) { _mm_pause(1); }", "too many arguments"),
        ("void *f(void) { return _mm_add_ps; }", "can only be called"),
        (
            "int f(void) { return __builtin_cpu_supports(\"avx9\"); }",
            "a string literal among",
        ),
        (
            "__attribute__((target(\"avx512f\"))) void f(void);",
            "`avx512f` is not supported",
        ),
        (
            "#pragma GCC target(\"avx512f\")",
            "`avx512f` is not supported",
        ),
        ("__m512i x;", "`__m512i`"),
    ] {
        let folder = Folder::with(&[("a.c", &format!("#include <immintrin.h>\n{code}\n"))]);
        let refused = folder.callpipe("cc --target x86_64 -S a.c");
        refused.fails(1, &[reason, "a.c:2:"]);
    }
    let folder = Folder::with(&[
        ("a.c", "void f(void) { _mm_sfence(); }"),
        ("b.c", "#include <emmintrin.h>"),
        (
            "c.ir",
            "ir 2 x86_64\nfunction @f(i32 %x) -> i32 {\n %1: i32 = machine \"pshufb\" %x, %x\n return %1\n}",
        ),
    ]);
    (folder.callpipe("cc --target x86_64 -S a.c")).fails(1, &["add `#include <immintrin.h>`"]);
    (folder.callpipe("cc --target x86_64 -mavx512f -S a.c")).fails(2, &["-mavx512f"]);
    (folder.callpipe("cc --target riscv64 -S b.c")).fails(1, &["emmintrin.h"]);
    (folder.callpipe("run x86-64 c.ir --emit assembly")).fails(1, &["has no `pshufb`"]);
}
