//! The options of `link` and `link-shared`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) const USUAL_ENTRY: &str = "_start";

/// The options of [`Link`](crate::Link) and [`LinkShared`](crate::LinkShared).
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct LinkOptions {
    /// Folders to search for libraries, as `-L` gives.
    pub search: Vec<PathBuf>,
    /// Libraries to link, as `-l` gives: `z` means `libz.so` or `libz.a`, and `:name` that very file.
    pub libraries: Vec<String>,
    /// The archives among the inputs of which every member is linked, as `--whole-archive` gives.
    pub whole_archives: Vec<String>,
    /// The shared objects and `libraries` that are left out unless they are used, as `--as-needed` gives.
    pub as_needed: Vec<String>,
    /// Objects to place before all others, such as `crt1.o`.
    pub start_files: Vec<PathBuf>,
    /// Objects to place after all others, the members of libraries included, such as `crtend.o`.
    pub end_files: Vec<PathBuf>,
    /// Takes the start-up code, and whatever else is still undefined, from the embedded C library.
    pub embedded_library: bool,
    /// Lets a shared object count on only the compiler's helpers from it, as `-nostdlib -lgcc` does.
    pub only_helpers: bool,
    /// Builds the embedded library so that it makes no misaligned access; only for RISC-V.
    pub strict_align: bool,
    /// The root of the system that the program is for. Paths in linker scripts start there.
    pub sysroot: Option<PathBuf>,
    /// The symbol at which the program starts. If it is empty, it starts at its first instruction.
    /// A shared object need not define `_start`.
    pub entry: String,
    /// The address of a static program's first instruction, as `-Ttext` gives.
    pub text_address: Option<u64>,
    /// The address of its first variable, as `-Tdata` gives.
    pub data_address: Option<u64>,
    /// Linker scripts, as `-T` gives. They are looked for in `search` too.
    pub scripts: Vec<PathBuf>,
    /// Symbols to define, each as `NAME=EXPRESSION`, as `--defsym` gives.
    pub define_symbols: Vec<String>,
    /// What segments are aligned to, as `-z max-page-size` gives. Unset, it is the target's page.
    pub page_size: Option<u64>,
    /// The order of the inputs of a section. Unset, it is that of the files.
    pub sort_sections: Option<SectionOrder>,
    /// Lets the program write its code and run its data, as `-N` does.
    pub unprotected: bool,
    /// Symbols to link and keep even if nothing uses them, as `-u` gives.
    pub undefined: Vec<String>,
    /// Symbols whose uses go to `__wrap_NAME`, which reaches the original as `__real_NAME`.
    pub wrap: Vec<String>,
    /// Shortens calls and accesses to data that turn out to be near.
    pub relax: bool,
    /// Compiles the IR that `-flto` has put into objects, and links that in the place of their code.
    pub lto: bool,
    /// Leaves out the sections that the program cannot reach. Unset, it does unless a script has `SECTIONS`.
    pub gc_sections: Option<bool>,
    /// What to leave out that the program does not need to run.
    pub strip: Strip,
    /// Adds a note with a hash of the file.
    pub build_id: bool,
    /// Uses no shared objects.
    #[serde(rename = "static")]
    pub is_static: bool,
    /// Makes an executable that can be loaded at any address.
    pub pie: bool,
    /// The program that loads a dynamic executable. Unset, it is the sysroot's, or else `load`.
    pub dynamic_linker: Option<String>,
    /// The name by which programs that are linked with this shared object will ask for it.
    pub soname: Option<String>,
    /// Folders in which the loader looks for libraries. `$ORIGIN` is the folder of the output.
    pub rpath: Vec<String>,
    /// Lets `rpath` serve the libraries' own libraries too, as `--disable-new-dtags` does.
    pub inherit_rpath: bool,
    /// Lets shared objects see all of an executable's symbols, not just those that they mention.
    pub export_dynamic: bool,
    /// Files that say which symbols to export, and under which versions.
    pub version_scripts: Vec<PathBuf>,
    /// Which of a shared object's own definitions the loader may not replace.
    pub symbolic: Symbolic,
    /// Lets a shared object use symbols that nothing in the link defines.
    pub allow_undefined: bool,
    /// Lets the libraries use symbols that nothing in the link defines. Unset, only those of a
    /// shared object may.
    pub allow_undefined_in_libraries: Option<bool>,
    /// Has the loader bind every function at the start, instead of at its first call.
    pub bind_now: bool,
    /// Has the loader make read-only what only it needs to write.
    pub relro: bool,
    /// Keeps a shared object in memory after `dlclose`.
    pub no_delete: bool,
    /// Lets code on the stack run.
    pub executable_stack: bool,
}

/// What input sections are sorted by.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SectionOrder {
    /// Their names.
    Name,
    /// Their alignments, the largest first, which wastes the least on padding.
    Alignment,
}

/// What a link leaves out.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strip {
    /// Nothing.
    None,
    /// Debugging information.
    Debug,
    /// That and the symbol table.
    All,
}

/// Which references of a shared object go straight to its own definitions.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Symbolic {
    /// None, unless their visibility says so.
    None,
    /// Those to functions, as with `-Bsymbolic-functions`.
    Functions,
    /// All, as with `-Bsymbolic`.
    All,
}

impl Default for LinkOptions {
    fn default() -> Self {
        LinkOptions {
            search: Vec::new(),
            libraries: Vec::new(),
            whole_archives: Vec::new(),
            as_needed: Vec::new(),
            start_files: Vec::new(),
            end_files: Vec::new(),
            embedded_library: true,
            only_helpers: false,
            strict_align: false,
            sysroot: None,
            entry: USUAL_ENTRY.into(),
            text_address: None,
            unprotected: false,
            data_address: None,
            undefined: Vec::new(),
            wrap: Vec::new(),
            relax: true,
            lto: true,
            gc_sections: None,
            scripts: Vec::new(),
            define_symbols: Vec::new(),
            page_size: None,
            sort_sections: None,
            strip: Strip::None,
            build_id: false,
            is_static: false,
            pie: false,
            dynamic_linker: None,
            soname: None,
            rpath: Vec::new(),
            inherit_rpath: false,
            export_dynamic: false,
            version_scripts: Vec::new(),
            symbolic: Symbolic::None,
            allow_undefined: true,
            allow_undefined_in_libraries: None,
            bind_now: false,
            relro: true,
            no_delete: false,
            executable_stack: false,
        }
    }
}
