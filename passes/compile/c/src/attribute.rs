//! The attributes that the compiler knows, in GNU's `__attribute__((name))` and C23's `[[name]]`.

use callpipe_core::Origin;
use callpipe_ir::Visibility;

use crate::report::{Fallible, fail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AttributeKind {
    Alias,
    Aligned,
    AllocSize,
    AlwaysInline,
    Cleanup,
    Cold,
    Common,
    Const,
    Constructor,
    Destructor,
    Error,
    GnuInline,
    Ifunc,
    MayAlias,
    Mode,
    NoCommon,
    NoInline,
    NoReturn,
    NoStackProtector,
    Optimize,
    Packed,
    Pure,
    Retain,
    ReturnsTwice,
    Section,
    Target,
    TransparentUnion,
    Unavailable,
    Unused,
    Used,
    VectorSize,
    Visibility,
    Warning,
    Weak,
    WeakRef,
    /// Advice on warnings or optimisation, which a correct program cannot observe.
    Hint,
    /// It would change what the program does, so ignoring it would be wrong.
    Unsupported,
}

/// `__packed__` means the same as `packed`.
pub(crate) fn without_underscores(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"__")
        .and_then(|name| name.strip_suffix(b"__"))
        .unwrap_or(name)
}

impl AttributeKind {
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match without_underscores(name) {
            b"alias" => Self::Alias,
            b"aligned" => Self::Aligned,
            b"alloc_size" => Self::AllocSize,
            b"always_inline" => Self::AlwaysInline,
            b"cleanup" => Self::Cleanup,
            b"cold" => Self::Cold,
            b"common" => Self::Common,
            b"const" | b"__const" => Self::Const,
            b"constructor" => Self::Constructor,
            b"destructor" => Self::Destructor,
            b"error" => Self::Error,
            b"gnu_inline" => Self::GnuInline,
            b"ifunc" => Self::Ifunc,
            b"may_alias" => Self::MayAlias,
            b"mode" => Self::Mode,
            b"nocommon" => Self::NoCommon,
            b"no_stack_protector" => Self::NoStackProtector,
            b"noinline" | b"noipa" => Self::NoInline,
            b"noreturn" | b"_Noreturn" => Self::NoReturn,
            b"optimize" => Self::Optimize,
            b"packed" => Self::Packed,
            b"pure" => Self::Pure,
            b"retain" => Self::Retain,
            b"returns_twice" => Self::ReturnsTwice,
            b"section" => Self::Section,
            b"target" => Self::Target,
            b"transparent_union" => Self::TransparentUnion,
            b"unavailable" => Self::Unavailable,
            b"unused" | b"maybe_unused" => Self::Unused,
            b"used" | b"externally_visible" => Self::Used,
            b"vector_size" => Self::VectorSize,
            b"visibility" => Self::Visibility,
            b"warning" => Self::Warning,
            b"weak" => Self::Weak,
            b"weakref" => Self::WeakRef,
            b"access"
            | b"alloc_align"
            | b"artificial"
            | b"assume"
            | b"assume_aligned"
            | b"counted_by"
            | b"deprecated"
            | b"designated_init"
            | b"fallthrough"
            | b"fd_arg"
            | b"fd_arg_read"
            | b"fd_arg_write"
            | b"flatten"
            | b"format"
            | b"format_arg"
            | b"gcc_struct"
            | b"hot"
            | b"leaf"
            | b"malloc"
            | b"no_icf"
            | b"no_instrument_function"
            | b"no_profile_instrument_function"
            | b"no_sanitize"
            | b"no_sanitize_address"
            | b"no_sanitize_thread"
            | b"no_sanitize_undefined"
            | b"no_split_stack"
            | b"noclone"
            | b"nodiscard"
            | b"nonnull"
            | b"nonstring"
            | b"noplt"
            | b"nothrow"
            | b"null_terminated_string_arg"
            | b"reproducible"
            | b"returns_nonnull"
            | b"sentinel"
            | b"sysv_abi"
            | b"tls_model"
            | b"uninitialized"
            | b"unsequenced"
            | b"warn_unused_result" => Self::Hint,
            b"cf_check"
            | b"copy"
            | b"force_align_arg_pointer"
            | b"function_return"
            | b"hardbool"
            | b"indirect_branch"
            | b"interrupt"
            | b"ms_abi"
            | b"ms_hook_prologue"
            | b"ms_struct"
            | b"naked"
            | b"no_callee_saved_registers"
            | b"no_caller_saved_registers"
            | b"no_reorder"
            | b"noinit"
            | b"patchable_function_entry"
            | b"persistent"
            | b"riscv_vector_cc"
            | b"scalar_storage_order"
            | b"stack_protect"
            | b"strub"
            | b"symver"
            | b"target_clones"
            | b"zero_call_used_regs" => Self::Unsupported,
            _ => return None,
        })
    }
}

/// What the attribute or the pragma `visibility` means by `word`.
pub(crate) fn visibility(word: &str, origin: Origin) -> Fallible<Visibility> {
    match Visibility::from_name(if word == "internal" { "hidden" } else { word }) {
        Some(visibility) => Ok(visibility),
        None => fail(
            origin,
            "a visibility is `default`, `hidden`, `protected` or `internal`",
        ),
    }
}

/// The value of `__has_c_attribute(name)` (C23 6.7.13.2).
pub(crate) fn standard_version(name: &str) -> usize {
    match without_underscores(name.as_bytes()) {
        b"deprecated" | b"fallthrough" | b"maybe_unused" | b"nodiscard" | b"noreturn"
        | b"_Noreturn" | b"reproducible" | b"unsequenced" => 202_311,
        _ => 0,
    }
}
