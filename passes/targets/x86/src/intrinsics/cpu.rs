//! The text of `asm` that asks the processor what it is and has (Intel's manual, volume 2, `CPUID`).
//!
//! Under a hypervisor `cpuid` takes microseconds, so each question keeps its answer in a byte of its
//! own. That needs no library, and no initialisation.

/// The state that the system must save for an extension to be of use, as bits of `XCR0`.
const ANY: u32 = 0;
const YMM: u32 = 0x06;
const ZMM: u32 = 0xe6;

const EXTENDED: u32 = 0x8000_0001;

/// gcc's name, the leaf, register and bit that tell of it, and the state that it needs.
#[rustfmt::skip]
const EXTENSIONS: [(&str, u32, &str, u32, u32); 50] = [
    ("cmov", 1, "edx", 15, ANY), ("mmx", 1, "edx", 23, ANY), ("sse", 1, "edx", 25, ANY),
    ("sse2", 1, "edx", 26, ANY), ("sse3", 1, "ecx", 0, ANY), ("pclmul", 1, "ecx", 1, ANY),
    ("ssse3", 1, "ecx", 9, ANY), ("fma", 1, "ecx", 12, YMM), ("cmpxchg16b", 1, "ecx", 13, ANY),
    ("sse4.1", 1, "ecx", 19, ANY), ("sse4.2", 1, "ecx", 20, ANY), ("movbe", 1, "ecx", 22, ANY),
    ("popcnt", 1, "ecx", 23, ANY), ("aes", 1, "ecx", 25, ANY), ("xsave", 1, "ecx", 26, ANY),
    ("osxsave", 1, "ecx", 27, ANY), ("avx", 1, "ecx", 28, YMM), ("f16c", 1, "ecx", 29, YMM),
    ("rdrnd", 1, "ecx", 30, ANY),
    ("bmi", 7, "ebx", 3, ANY), ("avx2", 7, "ebx", 5, YMM), ("bmi2", 7, "ebx", 8, ANY),
    ("rtm", 7, "ebx", 11, ANY), ("avx512f", 7, "ebx", 16, ZMM), ("avx512dq", 7, "ebx", 17, ZMM),
    ("rdseed", 7, "ebx", 18, ANY), ("adx", 7, "ebx", 19, ANY), ("avx512ifma", 7, "ebx", 21, ZMM),
    ("clflushopt", 7, "ebx", 23, ANY), ("clwb", 7, "ebx", 24, ANY), ("avx512pf", 7, "ebx", 26, ZMM),
    ("avx512er", 7, "ebx", 27, ZMM), ("avx512cd", 7, "ebx", 28, ZMM), ("sha", 7, "ebx", 29, ANY),
    ("avx512bw", 7, "ebx", 30, ZMM), ("avx512vl", 7, "ebx", 31, ZMM),
    ("avx512vbmi", 7, "ecx", 1, ZMM), ("avx512vbmi2", 7, "ecx", 6, ZMM), ("gfni", 7, "ecx", 8, ANY),
    ("vaes", 7, "ecx", 9, YMM), ("vpclmulqdq", 7, "ecx", 10, YMM), ("avx512vnni", 7, "ecx", 11, ZMM),
    ("avx512bitalg", 7, "ecx", 12, ZMM), ("avx512vpopcntdq", 7, "ecx", 14, ZMM),
    ("lzcnt", EXTENDED, "ecx", 5, ANY), ("abm", EXTENDED, "ecx", 5, ANY),
    ("sse4a", EXTENDED, "ecx", 6, ANY), ("prfchw", EXTENDED, "ecx", 8, ANY),
    ("xop", EXTENDED, "ecx", 11, YMM), ("fma4", EXTENDED, "ecx", 16, YMM),
];

pub const EXTENSION_NAMES: [&str; EXTENSIONS.len()] = {
    let (mut names, mut index) = ([""; EXTENSIONS.len()], 0);
    while index < names.len() {
        names[index] = EXTENSIONS[index].0;
        index += 1;
    }
    names
};

pub const VENDOR_NAMES: [&str; 2] = ["intel", "amd"];

/// How the name of each starts in `%ebx`.
const VENDORS: [&[u8; 4]; 2] = [b"Genu", b"Auth"];

/// The registers that the text overwrites, besides `%eax` with its answer.
pub const CLOBBERS: [&str; 3] = ["rbx", "rcx", "rdx"];

/// Gives 1 if `test` runs to its end, and 0 if it jumps to `.Lcpu%=.no`.
fn remembered(test: &str) -> String {
    format!(
        ".pushsection .bss; .Lcpu%=: .zero 1; .popsection
        movzbl .Lcpu%=(%%rip), %%eax; testl %%eax, %%eax; jnz .Lcpu%=.known
        {test}
        movl $2, %%eax; jmp .Lcpu%=.found
        .Lcpu%=.no: movl $1, %%eax
        .Lcpu%=.found: movb %%al, .Lcpu%=(%%rip)
        .Lcpu%=.known: decl %%eax"
    )
}

fn has_bit(leaf: u32, register: &str, bit: u32) -> String {
    let first = leaf & 0x8000_0000;
    format!(
        "movl ${first}, %%eax; cpuid; cmpl ${leaf}, %%eax; jb .Lcpu%=.no
        movl ${leaf}, %%eax; xorl %%ecx, %%ecx; cpuid; btl ${bit}, %%{register}; jnc .Lcpu%=.no\n"
    )
}

/// The text of `__builtin_cpu_supports`, for one of [`EXTENSION_NAMES`].
pub fn supports(extension: usize) -> String {
    let (_, leaf, register, bit, state) = EXTENSIONS[extension];
    let mut test = has_bit(leaf, register, bit);
    if state != ANY {
        test += &has_bit(1, "ecx", 27);
        test += &format!(
            "xorl %%ecx, %%ecx; xgetbv; notl %%eax; testl ${state}, %%eax; jnz .Lcpu%=.no"
        );
    }
    remembered(&test)
}

/// The text of `__builtin_cpu_is`, for one of [`VENDOR_NAMES`].
pub fn made_by(vendor: usize) -> String {
    let start = u32::from_le_bytes(*VENDORS[vendor]);
    remembered(&format!(
        "xorl %%eax, %%eax; cpuid; cmpl ${start}, %%ebx; jne .Lcpu%=.no"
    ))
}
