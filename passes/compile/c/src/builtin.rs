//! The table of GNU C's built-in functions and types.

use callpipe_ir::Op;

use crate::arithmetic::Basic;
use crate::operator::BinaryOp;

/// The typedef names that need no declaration.
pub(crate) const PREDEFINED_TYPES: [&str; 3] = ["__builtin_va_list", "__int128_t", "__uint128_t"];

#[derive(Clone, Copy)]
pub(crate) enum Builtin {
    /// Another name for the C library's function.
    Library,
    Alloca,
    AssumeAligned,
    ClassifyType,
    Complex,
    ConstantP,
    Expect,
    /// The `dynamic` form may work the size out as the program runs.
    ObjectSize {
        is_dynamic: bool,
    },
    Shuffle,
    ShuffleVector,
    /// Evaluates its arguments and does nothing else.
    Nothing,
    Prefetch,
    /// Gives its argument.
    Identity,
    Trap,
    Unreachable,
    /// `frame_address` or `return_address`.
    Frame(Op),
    SetJump,
    LongJump,
    VaStart,
    VaCopy,
    /// `va_arg_pack`: the variadic arguments of an inlined call.
    VaPack,
    /// `va_arg_pack_len`: their number.
    VaPackLength,
    Bits(BitCount, Basic),
    ByteSwap(u32),
    /// `stores` is false for the `_p` forms. The older forms fix the operands' type.
    Overflow {
        op: BinaryOp,
        stores: bool,
        ty: Option<Basic>,
    },
    Infinity(Basic),
    Nan {
        ty: Basic,
        signalling: bool,
    },
    /// `fabs`, `copysign` or `fma`.
    FloatOperation(Op, Basic),
    Classify(FloatClass),
    /// A comparison that raises no exception on a NaN.
    Quiet(QuietComparison),
    Atomic(Atomic),
}

#[derive(Clone, Copy)]
pub(crate) enum BitCount {
    LeadingZeros,
    TrailingZeros,
    Ones,
    Parity,
    FirstSet,
    RedundantSigns,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FloatClass {
    Nan,
    Infinite,
    InfiniteSign,
    Finite,
    Normal,
    SignBit,
    /// `fpclassify`, which chooses among its first five arguments.
    Any,
}

#[derive(Clone, Copy)]
pub(crate) enum QuietComparison {
    /// `NotEqual` stands for `islessgreater`.
    Ordered(BinaryOp),
    Unordered,
}

/// `indirect` marks the generic forms, which take their values through pointers.
#[derive(Clone, Copy)]
pub(crate) enum Atomic {
    Load {
        indirect: bool,
    },
    Store {
        indirect: bool,
    },
    Exchange {
        indirect: bool,
    },
    CompareExchange {
        indirect: bool,
    },
    /// With no operator, `nand`.
    Fetch {
        op: Option<BinaryOp>,
        gives_new: bool,
    },
    CompareAndSwap {
        gives_bool: bool,
    },
    TestAndSet,
    Clear,
    Release,
    Fence,
    IsLockFree,
}

/// The type of a library function: a letter for the result, then one for each parameter.
///
/// `v` void, `i` int, `l` long, `L` long long, `z` size_t, `p` void *, `P` const void *,
/// `s` char *, `S` const char *, `I` int *, `a` va_list, `D` long double, `.` an ellipsis;
/// `x` is `float`, `X` a pointer to it, and `c` its complex type.
#[derive(Clone, Copy)]
pub(crate) struct Prototype {
    pub letters: &'static str,
    pub float: Basic,
}

const LIBRARY: &[(&str, &str)] = &[
    ("v", "abort"),
    ("vi", "exit _exit _Exit"),
    (
        "ii",
        "abs putchar isalnum isalpha isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit tolower toupper",
    ),
    ("ll", "labs"),
    ("LL", "llabs"),
    ("pz", "malloc"),
    ("pzz", "calloc aligned_alloc"),
    ("ppz", "realloc"),
    ("vp", "free"),
    ("vpz", "bzero"),
    ("vPpz", "bcopy"),
    ("ppPz", "memcpy memmove mempcpy"),
    ("ppiz", "memset"),
    ("iPPz", "memcmp bcmp"),
    ("pPiz", "memchr"),
    ("zS", "strlen"),
    ("zSz", "strnlen"),
    ("zSS", "strspn strcspn"),
    ("iSS", "strcmp strcasecmp"),
    ("iSSz", "strncmp strncasecmp"),
    ("ssS", "strcpy strcat stpcpy"),
    ("ssSz", "strncpy strncat stpncpy"),
    ("sSi", "strchr strrchr index rindex"),
    ("sSS", "strstr strpbrk"),
    ("sS", "strdup"),
    ("sSz", "strndup"),
    ("iS", "puts"),
    ("iSp", "fputs"),
    ("iip", "fputc putc"),
    ("zPzzp", "fwrite"),
    ("iS.", "printf scanf"),
    ("ipS.", "fprintf fscanf"),
    ("isS.", "sprintf"),
    ("iSS.", "sscanf"),
    ("iszS.", "snprintf"),
    ("iSa", "vprintf"),
    ("ipSa", "vfprintf"),
    ("isSa", "vsprintf"),
    ("iszSa", "vsnprintf"),
    // glibc's checked versions, which also take the size of the destination.
    ("ppPzz", "__memcpy_chk __memmove_chk __mempcpy_chk"),
    ("ppizz", "__memset_chk"),
    ("ssSz", "__strcpy_chk __strcat_chk __stpcpy_chk"),
    ("ssSzz", "__strncpy_chk __strncat_chk __stpncpy_chk"),
    ("isizS.", "__sprintf_chk"),
    ("iszizS.", "__snprintf_chk"),
    ("isizSa", "__vsprintf_chk"),
    ("iszizSa", "__vsnprintf_chk"),
];

/// Each also has forms that end in `f` and `l`.
const MATH: &[(&str, &str)] = &[
    (
        "xx",
        "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor lgamma log log10 log1p log2 logb nearbyint rint round sin sinh sqrt tan tanh tgamma trunc",
    ),
    (
        "xxx",
        "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder",
    ),
    ("xxxx", "fma"),
    ("xxi", "ldexp scalbn"),
    ("xxl", "scalbln"),
    ("xxI", "frexp"),
    ("xxxI", "remquo"),
    ("xxX", "modf"),
    ("xxD", "nexttoward"),
    ("ix", "ilogb"),
    ("lx", "lrint lround"),
    ("Lx", "llrint llround"),
    ("xc", "cabs carg cimag creal"),
    (
        "cc",
        "cacos cacosh casin casinh catan catanh ccos ccosh cexp clog conj cproj csin csinh csqrt ctan ctanh",
    ),
    ("ccc", "cpow"),
];

/// Each way to read `name` as a stem and a suffix that names a floating type.
fn float_forms(name: &str) -> impl Iterator<Item = (&str, Basic)> {
    use Basic::*;
    let suffixes = [
        ("", Double),
        ("f", Float),
        ("l", LongDouble),
        ("f32", Float32),
        ("f64", Float64),
        ("f128", Float128),
        ("f32x", Float32x),
        ("f64x", Float64x),
    ];
    suffixes
        .into_iter()
        .filter_map(move |(suffix, basic)| Some((name.strip_suffix(suffix)?, basic)))
}

/// Each way to read `name` as a stem and a suffix that names a signed integer type.
fn integer_forms(name: &str) -> impl Iterator<Item = (&str, Basic)> {
    let suffixes = [
        ("", Basic::Int),
        ("l", Basic::Long),
        ("ll", Basic::LongLong),
    ];
    suffixes
        .into_iter()
        .filter_map(move |(suffix, basic)| Some((name.strip_suffix(suffix)?, basic)))
}

/// The type of the C library's function `name`, if it is one that gcc knows too.
pub(crate) fn library_prototype(name: &str) -> Option<Prototype> {
    let find = |table: &[(&'static str, &str)], name: &str, float| {
        let &(letters, _) = table
            .iter()
            .find(|(_, names)| names.split(' ').any(|known| known == name))?;
        Some(Prototype { letters, float })
    };
    find(LIBRARY, name, Basic::Double)
        .or_else(|| float_forms(name).find_map(|(stem, float)| find(MATH, stem, float)))
}

pub(crate) fn is_reserved(name: &[u8]) -> bool {
    name.starts_with(b"__builtin_")
        || name.starts_with(b"__atomic_")
        || name.starts_with(b"__sync_")
}

/// The value of `__has_builtin(name)`.
pub(crate) fn exists(name: &str) -> bool {
    Builtin::named(name).is_some()
        || matches!(
            name,
            "__builtin_va_arg"
                | "__builtin_convertvector"
                | "__builtin_offsetof"
                | "__builtin_choose_expr"
                | "__builtin_types_compatible_p"
        )
}

impl Builtin {
    pub fn named(name: &str) -> Option<Builtin> {
        let Some(name) = name.strip_prefix("__builtin_") else {
            return Atomic::named(name).map(Self::Atomic);
        };
        let quiet = |op| Self::Quiet(QuietComparison::Ordered(op));
        Some(match name {
            "alloca" => Self::Alloca,
            "assume_aligned" => Self::AssumeAligned,
            "classify_type" => Self::ClassifyType,
            "complex" => Self::Complex,
            "constant_p" => Self::ConstantP,
            "expect" | "expect_with_probability" => Self::Expect,
            "object_size" => Self::ObjectSize { is_dynamic: false },
            "dynamic_object_size" => Self::ObjectSize { is_dynamic: true },
            "prefetch" => Self::Prefetch,
            "va_end" => Self::Nothing,
            "extract_return_addr" | "speculation_safe_value" | "assoc_barrier" => Self::Identity,
            "shuffle" => Self::Shuffle,
            "shufflevector" => Self::ShuffleVector,
            "trap" => Self::Trap,
            "setjmp" => Self::SetJump,
            "longjmp" => Self::LongJump,
            "unreachable" => Self::Unreachable,
            "frame_address" => Self::Frame(Op::FrameAddress),
            "return_address" => Self::Frame(Op::ReturnAddress),
            "va_start" => Self::VaStart,
            "va_copy" => Self::VaCopy,
            "va_arg_pack" => Self::VaPack,
            "va_arg_pack_len" => Self::VaPackLength,
            "bswap16" => Self::ByteSwap(16),
            "bswap32" => Self::ByteSwap(32),
            "bswap64" => Self::ByteSwap(64),
            "isinf_sign" => Self::Classify(FloatClass::InfiniteSign),
            "fpclassify" => Self::Classify(FloatClass::Any),
            "isless" => quiet(BinaryOp::Less),
            "islessequal" => quiet(BinaryOp::LessEqual),
            "isgreater" => quiet(BinaryOp::Greater),
            "isgreaterequal" => quiet(BinaryOp::GreaterEqual),
            "islessgreater" => quiet(BinaryOp::NotEqual),
            "isunordered" => Self::Quiet(QuietComparison::Unordered),
            _ => {
                return Self::overflow(name)
                    .or_else(|| integer_forms(name).find_map(Self::bit_count))
                    .or_else(|| float_forms(name).find_map(Self::float))
                    .or_else(|| library_prototype(name).map(|_| Self::Library));
            }
        })
    }

    fn overflow(name: &str) -> Option<Builtin> {
        let arithmetic = |name| {
            operator(name)
                .filter(|op| matches!(op, BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply))
        };
        if let Some(stem) = name.strip_suffix("_overflow_p") {
            return Some(Self::Overflow {
                op: arithmetic(stem)?,
                stores: false,
                ty: None,
            });
        }
        let stem = name.strip_suffix("_overflow")?;
        let typed = |(stem, basic): (_, Basic)| {
            let signed = str::strip_prefix(stem, 's').map(|stem| (stem, basic));
            let (stem, basic) =
                signed.or_else(|| Some((stem.strip_prefix('u')?, basic.to_unsigned())))?;
            Some((arithmetic(stem)?, Some(basic)))
        };
        let (op, ty) = arithmetic(stem)
            .map(|op| (op, None))
            .or_else(|| integer_forms(stem).find_map(typed))?;
        Some(Self::Overflow {
            op,
            stores: true,
            ty,
        })
    }

    fn bit_count((stem, ty): (&str, Basic)) -> Option<Builtin> {
        let count = match stem {
            "clz" => BitCount::LeadingZeros,
            "ctz" => BitCount::TrailingZeros,
            "popcount" => BitCount::Ones,
            "parity" => BitCount::Parity,
            "ffs" => BitCount::FirstSet,
            "clrsb" => BitCount::RedundantSigns,
            _ => return None,
        };
        Some(Self::Bits(count, ty))
    }

    fn float((stem, ty): (&str, Basic)) -> Option<Builtin> {
        Some(match stem {
            "inf" | "huge_val" => Self::Infinity(ty),
            "nan" | "nans" => Self::Nan {
                ty,
                signalling: stem == "nans",
            },
            "fabs" => Self::FloatOperation(Op::FAbs, ty),
            "copysign" => Self::FloatOperation(Op::FCopySign, ty),
            "fma" => Self::FloatOperation(Op::FMulAdd, ty),
            "isnan" => Self::Classify(FloatClass::Nan),
            "isinf" => Self::Classify(FloatClass::Infinite),
            "isfinite" | "finite" => Self::Classify(FloatClass::Finite),
            "isnormal" => Self::Classify(FloatClass::Normal),
            "signbit" => Self::Classify(FloatClass::SignBit),
            _ => return None,
        })
    }
}

fn operator(name: &str) -> Option<BinaryOp> {
    Some(match name {
        "add" => BinaryOp::Add,
        "sub" => BinaryOp::Subtract,
        "mul" => BinaryOp::Multiply,
        "and" => BinaryOp::BitAnd,
        "or" => BinaryOp::BitOr,
        "xor" => BinaryOp::BitXor,
        _ => return None,
    })
}

impl Atomic {
    fn named(name: &str) -> Option<Atomic> {
        let name = name
            .strip_prefix("__atomic_")
            .or_else(|| name.strip_prefix("__sync_"))?;
        let indirect = !name.ends_with("_n");
        Some(match name.trim_end_matches("_n") {
            "load" => Self::Load { indirect },
            "store" => Self::Store { indirect },
            "exchange" => Self::Exchange { indirect },
            "compare_exchange" => Self::CompareExchange { indirect },
            "lock_test_and_set" => Self::Exchange { indirect: false },
            "bool_compare_and_swap" => Self::CompareAndSwap { gives_bool: true },
            "val_compare_and_swap" => Self::CompareAndSwap { gives_bool: false },
            "test_and_set" => Self::TestAndSet,
            "clear" => Self::Clear,
            "lock_release" => Self::Release,
            "thread_fence" | "signal_fence" | "synchronize" => Self::Fence,
            "is_lock_free" | "always_lock_free" => Self::IsLockFree,
            _ => {
                let old = name
                    .strip_prefix("fetch_and_")
                    .or_else(|| name.strip_prefix("fetch_"));
                let word = old
                    .or_else(|| name.strip_suffix("_and_fetch"))
                    .or_else(|| name.strip_suffix("_fetch"))?;
                let op = if word == "nand" {
                    None
                } else {
                    Some(operator(word).filter(|&op| op != BinaryOp::Multiply)?)
                };
                Self::Fetch {
                    op,
                    gives_new: old.is_none(),
                }
            }
        })
    }
}
