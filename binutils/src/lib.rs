//! The tools of GNU binutils that courses teach and build systems call, with their options and layouts.
//!
//! Each takes the bytes of one ELF file. Opening files and archives is left to the commands.

mod disassembly;
mod file;
pub mod nm;
pub mod objcopy;
pub mod objdump;
pub mod readelf;
pub mod size;

pub use file::ElfFile;

/// Appends a line to a `String`, which cannot fail.
macro_rules! line {
    ($out:expr, $($argument:tt)*) => {{
        _ = std::fmt::Write::write_fmt($out, format_args!($($argument)*));
        $out.push('\n');
    }};
}
pub(crate) use line;
