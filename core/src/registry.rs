//! The list of all passes linked into the binary.

use std::sync::OnceLock;

use crate::pipeline::Setting;
use crate::runner::{self, Configured};
use crate::{
    About, Artifact, FunctionPass, FunctionTranslation, Input, OptionInfo, Pass, Result, options,
};

/// A pass with its types erased. Hand one to [`register!`](crate::register).
///
/// The linker drops a crate that no source names, and its passes with it: write
/// `use the_crate as _;` in the binary.
pub struct Registration {
    /// The name, description and properties.
    pub about: About,
    /// The kinds that the pass accepts.
    pub takes: &'static [&'static str],
    /// The kind that it makes.
    pub makes: &'static str,
    /// Whether the branches of all files meet in it.
    pub joins: bool,
    describe: fn() -> Vec<OptionInfo>,
    pub(crate) configure: fn(&[Setting]) -> Result<Configured>,
}

inventory::collect!(Registration);

impl Registration {
    /// Describes a [`Pass`].
    pub const fn pass<P: Pass>() -> Self {
        Self {
            about: P::ABOUT,
            takes: P::In::KINDS,
            makes: P::Out::KIND,
            joins: P::In::JOINS,
            describe: options::describe::<P::Options>,
            configure: runner::configure_pass::<P>,
        }
    }

    /// Describes a [`FunctionPass`].
    pub const fn function_pass<P: FunctionPass>() -> Self {
        Self {
            about: P::ABOUT,
            takes: <P::On as Input>::KINDS,
            makes: P::On::KIND,
            joins: false,
            describe: options::describe::<P::Options>,
            configure: runner::configure_function_pass::<P>,
        }
    }

    /// Describes a [`FunctionTranslation`].
    pub const fn translation<P: FunctionTranslation>() -> Self {
        Self {
            about: P::ABOUT,
            takes: <P::In as Input>::KINDS,
            makes: P::Out::KIND,
            joins: false,
            describe: options::describe::<P::Options>,
            configure: runner::configure_translation::<P>,
        }
    }

    /// Every pass, sorted by name, family and input, so that link order never shows.
    pub fn all() -> &'static [&'static Registration] {
        static SORTED: OnceLock<Vec<&'static Registration>> = OnceLock::new();
        SORTED.get_or_init(|| {
            let mut all: Vec<_> = inventory::iter::<Registration>().collect();
            all.sort_by_key(|pass| (pass.about.name, pass.about.family, pass.takes));
            all
        })
    }

    /// The passes of this name, for all targets and inputs.
    pub fn named(name: &str) -> impl Iterator<Item = &'static Registration> {
        Self::all()
            .iter()
            .copied()
            .filter(move |pass| pass.about.name == name)
    }

    /// Whether the pass can be used for a target of this family.
    pub fn serves(&self, family: &str) -> bool {
        self.about.family.is_none_or(|own| own == family)
    }

    /// The options, with their descriptions and defaults.
    pub fn options(&self) -> Vec<OptionInfo> {
        (self.describe)()
    }
}
