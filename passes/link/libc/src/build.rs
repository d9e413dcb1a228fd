//! Compiles one member of the library.
//!
//! The pipeline is always the target's built-in optimising one, whatever experiment the user is
//! running, so that the library is a fixed part of every measurement and a faulty pass cannot get
//! into the cache.

use std::path::Path;

use callpipe_asm::Object;
use callpipe_core::pipeline::{Selector, Setting};
use callpipe_core::plan::{Input, Stop};
use callpipe_core::{
    Cache, CacheKey, Diagnostic, Name, Origin, Pipeline, Plan, Result, Session, Severity,
};
use callpipe_link::MemberForm;

use crate::FOLDER;

/// The library rounds exactly as its source says, so products and sums are not fused.
const OPTIONS: &str = r#"
[options.preprocess]
define = ["_LIBC"]
include = [
  "<libc>/c/settings",
  "<libc>/picolibc/libc/locale",
  "<libc>/picolibc/libc/string",
  "<libc>/picolibc/libm/common",
  "<libc>/softfloat/include",
  "<libc>/softfloat/RISCV",
]

[options.lower]
contract = false
"#;

/// What a checked member goes without. The first two would turn a checked call into unchecked
/// code, and the last would use registers that cold code does not keep.
const NOT_WHEN_CHECKED: [&str; 3] = ["library-calls", "loop-idioms", "vectorise"];

/// These would hide a function from a report's call stack, which shows none of `runtime.c`'s.
const HIDE_CALLS: [&str; 2] = ["tail-call", "shrink-wrap"];

/// The members that get no checks added: they make their own, or are never given a pointer.
const NOT_INSTRUMENTED: [&str; 3] = ["c/checked/", "c/runtime/", "softfloat/"];

/// The functions of picolibc that `c/checked/strings.c` takes the place of.
const STRING_COPIES: [&str; 10] = [
    "stpcpy", "stpncpy", "strcat", "strcpy", "strncat", "strncpy", "wcscat", "wcscpy", "wcsncat",
    "wcsncpy",
];

/// The members whose floating-point exceptions are part of their results.
const MATHEMATICS: [&str; 3] = ["picolibc/libm/", "c/math/", "c/x86/elementary.c"];

/// The changes to the pipeline for a member of a program with memory checks.
fn edits_for_checks(path: &str) -> String {
    let mut removed = NOT_WHEN_CHECKED.to_vec();
    if path != "c/checked/runtime.c" {
        removed.extend(HIDE_CALLS);
    }
    if path.starts_with("c/checked/") {
        // Its loops are short, or written out already.
        removed.push("partial-unroll");
    }
    let removal = |pass| format!("[[edit]]\nremove = '{pass}'\n");
    let mut edits = String::from_iter(removed.iter().map(removal));
    if !NOT_INSTRUMENTED.iter().any(|start| path.starts_with(start)) {
        edits +=
            "[[edit]]\nafter = 'lower'\ninsert = [{ pass = 'instrument', trust-own = true }]\n";
    }
    edits
}

/// Compiles the member with that path in the index, for the session's target.
pub fn compile_member(path: &str, form: MemberForm, session: &Session) -> Result<Object> {
    // The library is the same for every pipeline, so it has none of a pipeline's own instructions.
    let session = match session.target().part_names().next() {
        Some(_) => session.nested_for(session.target().keeping_parts(|_| false)),
        None => session.nested(),
    };
    let sources = session.sources();
    let string_copy = (STRING_COPIES.into_iter())
        .find(|name| form.is_checked && path == format!("picolibc/libc/string/{name}.c"));
    let (path, edits) = match (form.is_checked, path) {
        (false, "c/string/memory.c") if form.is_strictly_aligned => {
            ("c/string/memory_aligned.c", String::new())
        }
        (false, _) => (path, String::new()),
        (true, "c/stdlib/malloc.c") => ("c/checked/heap.c", edits_for_checks("c/checked/")),
        (true, "c/string/memory.c") => ("c/checked/memory.c", edits_for_checks("c/checked/")),
        (true, _) if string_copy.is_some() => ("c/checked/strings.c", edits_for_checks(path)),
        (true, _) => (path, edits_for_checks(path)),
    };
    let base = match session.target().family {
        "x86" => "x86-64",
        _ => "full",
    };
    let mut pipeline = Pipeline::parse(
        &*sources
            .add(
                "<libc>/pipeline.toml",
                format!("extends = \"{base}\"\n{OPTIONS}{edits}").into_bytes(),
                true,
            )
            .map_err(|why| callpipe_core::Error::new(why.to_string()))?,
        sources,
    )?;
    if MATHEMATICS.iter().any(|start| path.starts_with(start)) {
        // Computing both arms of a choice would raise the exceptions of the one that is not taken.
        pipeline.set(&Selector::parse("if-convert")?, &Setting::new("budget", 0))?;
    }
    // The linker refuses both at once, but only when it has all members.
    if form.is_strictly_aligned && !form.is_checked {
        // The library's own loops over bytes must not become calls of itself.
        for (pass, key, value) in [
            ("select", "strict-align", true),
            ("loop-idioms", "calls", false),
        ] {
            pipeline.set(&Selector::parse(pass)?, &Setting::new(key, value))?;
        }
    }
    if form.is_for_debugging {
        let setting = Setting::new("unwind-table", "debug-frame");
        pipeline.set(&Selector::parse("codegen")?, &setting)?;
    }
    if form.is_checked {
        let preprocess = Selector::parse("preprocess")?;
        pipeline.set(&preprocess, &Setting::append("define", "__CHECKED__"))?;
        for definition in string_copy
            .iter()
            .flat_map(|name| [format!("NAME={name}"), format!("FOR_{name}")])
        {
            pipeline.set(&preprocess, &Setting::append("define", definition))?;
        }
        // This keeps picolibc from reading whole words past the end of a string.
        if path.starts_with("picolibc/libc/string/") {
            let bytewise = Setting::append("define", "__PREFER_SIZE_OVER_SPEED");
            pipeline.set(&preprocess, &bytewise)?;
        }
    }
    if form.is_threaded {
        let setting = Setting::append("define", "__THREADS__");
        pipeline.set(&Selector::parse("preprocess")?, &setting)?;
    }
    if form.is_position_independent {
        for (pass, setting) in [
            ("preprocess", Setting::append("define", "__PIC__=2")),
            ("lower", Setting::new("position", "library")),
            ("lower", Setting::new("interposition", false)),
        ] {
            pipeline.set(&Selector::parse(pass)?, &setting)?;
        }
    }
    let input = Input::open(&Path::new(FOLDER).join(path), sources)?;
    let plan = Plan::new(
        &pipeline,
        vec![input],
        session.target(),
        &Stop::After(Selector::parse("asm-pass2")?),
    )?;
    let mut first_error = None;
    let finished = plan.run(&session, &[], &mut |diagnostic: Diagnostic| {
        if diagnostic.severity == Severity::Error {
            first_error.get_or_insert(diagnostic);
        }
    });
    match (finished, first_error) {
        (_, Some(error)) => Err(error
            .note(
                Origin::NONE,
                format!("while compiling `{path}` of the embedded C library"),
            )
            .into()),
        (finished, None) => Ok(finished?.outputs.remove(0).artifact.expect()),
    }
}

/// The same, through the disk cache. Even a new member is read back from its ELF file, so that a
/// program is the same whether or not the cache was warm.
pub(crate) fn cached_member(path: &str, form: MemberForm, session: &Session) -> Result<Object> {
    let target = session.target();
    let variant = format!("{form:?}");
    let key = CacheKey::new([
        FOLDER,
        target.name,
        &target.march,
        &target.abi,
        &variant,
        path,
    ]);
    let cache = Cache::of_user();
    let elf = match cache.as_ref().and_then(|cache| cache.get(key)) {
        Some(elf) => elf,
        None => {
            let elf = compile_member(path, form, session)?.to_elf()?;
            cache.inspect(|cache| cache.put(key, &elf));
            elf
        }
    };
    Object::from_elf(Name::new(&format!("{FOLDER}/{path}")), &elf)
}
