//! The flags of gcc's that every way of building takes: `run`, `cc` and a suite's `program.toml`.

use callpipe_core::pipeline::Setting;

use crate::Role;

/// A flag with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// A folder of headers.
    Include,
    /// A macro to define.
    Define,
    /// A macro to undefine.
    Undefine,
    /// The edition of C.
    Standard,
    /// A folder of libraries.
    LibraryFolder,
    /// A library.
    Library,
}

impl Flag {
    const ALL: [Flag; 6] = [
        Flag::Include,
        Flag::Define,
        Flag::Undefine,
        Flag::Standard,
        Flag::LibraryFolder,
        Flag::Library,
    ];

    fn row(self) -> (&'static str, Role, &'static str) {
        match self {
            Flag::Include => ("-I", Role::Preprocessor, "include"),
            Flag::Define => ("-D", Role::Preprocessor, "define"),
            Flag::Undefine => ("-U", Role::Preprocessor, "undefine"),
            Flag::Standard => ("-std=", Role::Preprocessor, "std"),
            Flag::LibraryFolder => ("-L", Role::Linker, "search"),
            Flag::Library => ("-l", Role::Linker, "libraries"),
        }
    }

    /// The flag that `word` starts with, and what follows it there.
    pub fn split(word: &str) -> Option<(Flag, &str)> {
        (Self::ALL.into_iter()).find_map(|flag| Some((flag, word.strip_prefix(flag.row().0)?)))
    }

    /// Whether its value is a folder.
    pub fn names_folder(self) -> bool {
        matches!(self, Flag::Include | Flag::LibraryFolder)
    }

    /// The option that it sets, and of which pass.
    pub fn setting(self, value: &str) -> (Role, Setting) {
        let (_, role, key) = self.row();
        match self {
            Flag::Standard => (role, Setting::new(key, value)),
            _ => (role, Setting::append(key, value)),
        }
    }
}
