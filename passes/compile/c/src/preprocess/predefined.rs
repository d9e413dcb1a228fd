//! The macros that are defined before the first line: gcc's, worked out from the target's data
//! model, then the target's own, then the user's. They are written as text and read like a header.

use std::fmt::{Display, Write};

use callpipe_ir::{Platform, Type};

use super::Preprocessor;
use super::scanner::Scanner;
use crate::arithmetic::{Basic, DataModel};
use crate::dialect::Standard;
use crate::report::Fallible;

/// The same on every target. The version is that of the gcc whose language and errors we follow.
const FIXED: &str = r#"#define __callpipe__ 1
#define __STDC__ 1
#define __STDC_HOSTED__ 1
#define __BITINT_MAXWIDTH__ 64
#define __STDC_EMBED_NOT_FOUND__ 0
#define __STDC_EMBED_FOUND__ 1
#define __STDC_EMBED_EMPTY__ 2
#define __STDC_UTF_16__ 1
#define __STDC_UTF_32__ 1
#define __GNUC__ 14
#define __GNUC_MINOR__ 1
#define __GNUC_PATCHLEVEL__ 0
#define __VERSION__ "callpipe"
#define __ELF__ 1
#define __linux__ 1
#define __linux 1
#define __gnu_linux__ 1
#define __unix__ 1
#define __unix 1
#define __USER_LABEL_PREFIX__
#define __REGISTER_PREFIX__
#define __CHAR_BIT__ 8
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __ORDER_PDP_ENDIAN__ 3412
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#define __FLOAT_WORD_ORDER__ __ORDER_LITTLE_ENDIAN__
#define __BIGGEST_ALIGNMENT__ 16
#define __FINITE_MATH_ONLY__ 0
#define __FLT_EVAL_METHOD__ 0
#define __FLT_EVAL_METHOD_TS_18661_3__ 0
#define __FLT_RADIX__ 2
#define __DECIMAL_DIG__ __LDBL_DECIMAL_DIG__
#define __ATOMIC_RELAXED 0
#define __ATOMIC_CONSUME 1
#define __ATOMIC_ACQUIRE 2
#define __ATOMIC_RELEASE 3
#define __ATOMIC_ACQ_REL 4
#define __ATOMIC_SEQ_CST 5
#define __GCC_ATOMIC_TEST_AND_SET_TRUEVAL 1
"#;

/// A C library that lacks `<threads.h>` has to say so (C17 6.10.8.3).
const WITHOUT_THREADS: &str = "#if !__has_include(<threads.h>)
#define __STDC_NO_THREADS__ 1
#endif
";

impl Preprocessor<'_> {
    /// Stacks the predefined macros and the user's on top of the main file.
    pub(super) fn start(&mut self, platform: &Platform) -> Fallible<()> {
        self.define_dynamic_macros();
        self.scanner = Scanner::new(self.normalised(self.main_file.clone())?, self.lexicon);
        // A `.i` file has been through here already, and its `unix` is not a macro.
        if self.main_file.name().ends_with(".i") {
            return Ok(());
        }

        let mut user = Definitions(String::new());
        for definition in &self.options.define {
            let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
            // The user's value replaces a predefined one without complaint.
            _ = writeln!(
                user.0,
                "#undef {}",
                name.split(['(', '\n']).next().unwrap_or("")
            );
            // As in gcc, a definition ends at its first line end. The comment stops a splice.
            user.define(
                name.lines().next().unwrap_or(""),
                format_args!("{}/**/", value.lines().next().unwrap_or("")),
            );
        }
        for name in &self.options.undefine {
            _ = writeln!(user.0, "#undef {name}");
        }
        for path in &self.options.force_include {
            _ = writeln!(user.0, "#include \"{}\"", path.display());
        }
        let user = self.add_source("<command line>", user.0.into_bytes(), false)?;
        self.enter_file(user, 0);

        let mut built_in = Definitions(String::with_capacity(1 << 14) + FIXED);
        built_in.language(self.options.std, self.lexicon.assembly);
        built_in.integers(&self.model);
        built_in.floats(&self.model);
        for (name, ty) in [("__FP_FAST_FMAF", Type::F32), ("__FP_FAST_FMA", Type::F64)] {
            if platform.fma_types.contains(&ty) {
                built_in.define(name, 1);
            }
        }
        for name in platform
            .extensions
            .iter()
            .flat_map(|it| it.macros(&self.cx.target().march))
        {
            built_in.define(name, 1);
        }
        for (name, value) in &platform.macros {
            built_in.define(name, value);
        }
        if self.options.standard_includes && !self.lexicon.assembly {
            built_in.0 += WITHOUT_THREADS;
        }
        let built_in = self.add_source("<built-in>", built_in.0.into_bytes(), true)?;
        self.enter_file(built_in, 0);
        Ok(())
    }
}

struct Definitions(String);

impl Definitions {
    fn define(&mut self, name: impl Display, value: impl Display) {
        _ = writeln!(self.0, "#define {name} {value}");
    }

    /// Defines `__{stem}_{property}__`.
    fn property(&mut self, stem: &str, property: &str, value: impl Display) {
        self.0.extend(["#define __", stem, "_", property, "__ "]);
        _ = writeln!(self.0, "{value}");
    }

    fn language(&mut self, standard: Standard, assembly: bool) {
        if assembly {
            return self.define("__ASSEMBLER__", 1);
        }
        match standard.year() {
            1989 => {}
            1999 => self.define("__STDC_VERSION__", "199901L"),
            2011 => self.define("__STDC_VERSION__", "201112L"),
            2017 => self.define("__STDC_VERSION__", "201710L"),
            _ => self.define("__STDC_VERSION__", "202311L"),
        }
        self.define(
            if standard.is_c89() {
                "__GNUC_GNU_INLINE__"
            } else {
                "__GNUC_STDC_INLINE__"
            },
            1,
        );
        if standard.is_gnu() {
            self.define("linux", 1);
            self.define("unix", 1);
        } else {
            self.define("__STRICT_ANSI__", 1);
        }
    }

    fn integers(&mut self, model: &DataModel) {
        use Basic::*;
        let exact = |bits| {
            model
                .integer(bits, true)
                .expect("every target has these widths")
        };
        let word = model.difference();
        for (stem, basic) in [
            ("SCHAR", SignedChar),
            ("SHRT", Short),
            ("INT", Int),
            ("LONG", Long),
            ("LONG_LONG", LongLong),
        ] {
            self.limits(stem, basic, model);
        }
        let named = [
            ("SIZE", model.size_type()),
            ("PTRDIFF", word),
            ("WCHAR", model.wchar),
            ("WINT", UnsignedInt),
            ("SIG_ATOMIC", Int),
            ("CHAR8", UnsignedChar),
            ("CHAR16", UnsignedShort),
            ("CHAR32", UnsignedInt),
        ];
        for (stem, basic) in named {
            self.property(stem, "TYPE", basic.name());
            self.limits(stem, basic, model);
            let minimum = if model.is_signed(basic) {
                format!("(-__{stem}_MAX__ - 1)")
            } else {
                format!("0{}", suffix(basic))
            };
            self.property(stem, "MIN", minimum);
        }
        self.signed_and_unsigned("INTMAX", exact(64), model, true);
        self.signed_and_unsigned("INTPTR", word, model, false);
        for bits in [8, 16, 32, 64] {
            self.signed_and_unsigned(&format!("INT{bits}"), exact(bits), model, true);
            self.signed_and_unsigned(&format!("INT_LEAST{bits}"), exact(bits), model, false);
            let fast = if bits == 8 {
                SignedChar
            } else {
                exact(bits).max(word)
            };
            self.signed_and_unsigned(&format!("INT_FAST{bits}"), fast, model, false);
        }

        let sized = [
            ("SHORT", Short),
            ("INT", Int),
            ("LONG", Long),
            ("LONG_LONG", LongLong),
            ("FLOAT", Float),
            ("DOUBLE", Double),
            ("LONG_DOUBLE", LongDouble),
            ("POINTER", word),
            ("SIZE_T", word),
            ("PTRDIFF_T", word),
            ("WCHAR_T", model.wchar),
            ("WINT_T", UnsignedInt),
        ];
        for (name, basic) in sized
            .into_iter()
            .chain(model.has_int128.then_some(("INT128", Int128)))
        {
            self.property("SIZEOF", name, model.size(basic));
        }
        for name in [
            "BOOL", "CHAR", "CHAR16_T", "CHAR32_T", "WCHAR_T", "SHORT", "INT", "LONG", "POINTER",
        ] {
            self.define(format_args!("__GCC_ATOMIC_{name}_LOCK_FREE"), 2);
        }
        self.define(
            "__GCC_ATOMIC_LLONG_LOCK_FREE",
            if model.pointer_bits == 64 { 2 } else { 1 },
        );
        for bytes in [1, 2, 4, 8]
            .into_iter()
            .filter(|bytes| bytes * 8 <= model.pointer_bits)
        {
            self.define(format_args!("__GCC_HAVE_SYNC_COMPARE_AND_SWAP_{bytes}"), 1);
        }
        for name in if model.long_bits == 64 {
            ["__LP64__", "_LP64"]
        } else {
            ["__ILP32__", "_ILP32"]
        } {
            self.define(name, 1);
        }
        if !model.char_is_signed {
            self.define("__CHAR_UNSIGNED__", 1);
        }
    }

    fn limits(&mut self, stem: &str, basic: Basic, model: &DataModel) {
        self.property(
            stem,
            "MAX",
            format_args!("{:#x}{}", model.max(basic) as u64, suffix(basic)),
        );
        self.property(stem, "WIDTH", model.bits(basic));
    }

    fn signed_and_unsigned(
        &mut self,
        stem: &str,
        basic: Basic,
        model: &DataModel,
        has_constant_macro: bool,
    ) {
        for (stem, basic) in [(stem, basic), (&format!("U{stem}"), basic.to_unsigned())] {
            self.property(stem, "TYPE", basic.name());
            self.limits(stem, basic, model);
            if has_constant_macro {
                let paste = if suffix(basic).is_empty() { "" } else { " ## " };
                self.define(
                    format_args!("__{stem}_C(c)"),
                    format_args!("c{paste}{}", suffix(basic)),
                );
            }
        }
    }

    /// The characteristics of C17 5.2.4.2.2. The limits are hexadecimal, and so exact.
    fn floats(&mut self, model: &DataModel) {
        use Basic::*;
        let types = [
            ("FLT", Float, "F"),
            ("DBL", Double, ""),
            ("LDBL", LongDouble, "L"),
            ("FLT32", Float32, "F32"),
            ("FLT64", Float64, "F64"),
            ("FLT128", Float128, "F128"),
            ("FLT32X", Float32x, "F32x"),
            ("FLT64X", Float64x, "F64x"),
        ];
        for (stem, basic, suffix) in types {
            let (precision, max) = (
                model.format(basic).precision(),
                model.format(basic).max_exponent(),
            );
            let decimal = |exponent: i32| f64::from(exponent) * std::f64::consts::LOG10_2;
            self.property(stem, "MANT_DIG", precision);
            self.property(stem, "DIG", decimal(precision - 1).floor() as i32);
            self.property(stem, "DECIMAL_DIG", decimal(precision).ceil() as i32 + 1);
            self.property(stem, "MIN_EXP", format_args!("({})", 2 - max));
            self.property(
                stem,
                "MIN_10_EXP",
                format_args!("({})", decimal(1 - max).ceil() as i32),
            );
            self.property(stem, "MAX_EXP", max + 1);
            self.property(stem, "MAX_10_EXP", decimal(max + 1).floor() as i32);
            for name in ["MAX", "NORM_MAX"] {
                self.property(
                    stem,
                    name,
                    format_args!(
                        "{:#x}p{}{suffix}",
                        (1u128 << precision) - 1,
                        max + 1 - precision
                    ),
                );
            }
            for (name, exponent) in [
                ("MIN", 1 - max),
                ("EPSILON", 1 - precision),
                ("DENORM_MIN", 2 - max - precision),
            ] {
                self.property(stem, name, format_args!("0x1p{exponent}{suffix}"));
            }
            for name in ["HAS_DENORM", "HAS_INFINITY", "HAS_QUIET_NAN"] {
                self.property(stem, name, 1);
            }
        }
    }
}

/// What gives an integer constant the type that `basic` promotes to.
fn suffix(basic: Basic) -> &'static str {
    match basic {
        Basic::UnsignedInt => "U",
        Basic::Long => "L",
        Basic::UnsignedLong => "UL",
        Basic::LongLong => "LL",
        Basic::UnsignedLongLong => "ULL",
        _ => "",
    }
}
