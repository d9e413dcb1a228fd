//! The flags of gcc's that every way of building takes, `run` as well as `cc`.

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
    fn row(self) -> (Role, &'static str) {
        match self {
            Flag::Include => (Role::Preprocessor, "include"),
            Flag::Define => (Role::Preprocessor, "define"),
            Flag::Undefine => (Role::Preprocessor, "undefine"),
            Flag::Standard => (Role::Preprocessor, "std"),
            Flag::LibraryFolder => (Role::Linker, "search"),
            Flag::Library => (Role::Linker, "libraries"),
        }
    }

    /// The option that it sets, and of which pass.
    pub fn setting(self, value: &str) -> (Role, Setting) {
        let (role, key) = self.row();
        match self {
            Flag::Standard => (role, Setting::new(key, value)),
            _ => (role, Setting::append(key, value)),
        }
    }
}
