//! The three shapes of a pass.
//!
//! | Trait | Sees | Use it to |
//! |---|---|---|
//! | [`FunctionPass`] | one function, in place | optimise |
//! | [`FunctionTranslation`] | one function, and makes another kind | lower to the next form |
//! | [`Pass`] | whole artifacts | do anything else |
//!
//! Consecutive passes of the first two shapes are fused: a function goes through all of them on
//! one thread while it is hot in cache, and functions go in parallel.

use std::sync::Arc;

use crate::{AnyArtifact, Artifact, Context, Module, Options, Result};

/// What the engine and the user need to know about a pass, beyond its types.
///
/// Types cannot catch a bad order of `ir → ir` passes, so a pass also names *properties*, such as
/// `ssa`. An artifact keeps them until its kind changes. One that is read from a file has those
/// that [can be seen in it](Artifact::VISIBLE_PROPERTIES).
#[derive(Clone, Copy, Debug)]
pub struct About {
    /// The name in pipeline files.
    pub name: &'static str,
    /// One sentence for `callpipe passes` and the manual.
    pub description: &'static str,
    /// The family of targets that the pass serves, if not all.
    pub family: Option<&'static str>,
    /// Properties that the input must have.
    pub requires: &'static [&'static str],
    /// Properties that the input must not have yet.
    pub forbids: &'static [&'static str],
    /// Properties that the output gains.
    pub provides: &'static [&'static str],
    /// Properties that the output loses.
    pub removes: &'static [&'static str],
    /// Properties that the output inherits although its kind is another.
    pub keeps: &'static [&'static str],
    /// Consecutive passes whose place this one takes, on the targets that it serves.
    pub stands_in_for: &'static [&'static str],
}

impl About {
    /// A pass for every target, with no properties.
    pub const fn new(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            description,
            family: None,
            requires: &[],
            forbids: &[],
            provides: &[],
            removes: &[],
            keeps: &[],
            stands_in_for: &[],
        }
    }

    /// Limits the pass to one family of targets. Another family may use the same name.
    pub const fn only_for(self, family: &'static str) -> Self {
        Self {
            family: Some(family),
            ..self
        }
    }

    /// Sets [`About::requires`](field@About::requires).
    pub const fn requires(self, requires: &'static [&'static str]) -> Self {
        Self { requires, ..self }
    }

    /// Sets [`About::forbids`](field@About::forbids).
    pub const fn forbids(self, forbids: &'static [&'static str]) -> Self {
        Self { forbids, ..self }
    }

    /// Sets [`About::provides`](field@About::provides).
    pub const fn provides(self, provides: &'static [&'static str]) -> Self {
        Self { provides, ..self }
    }

    /// Sets [`About::removes`](field@About::removes).
    pub const fn removes(self, removes: &'static [&'static str]) -> Self {
        Self { removes, ..self }
    }

    /// Sets [`About::keeps`](field@About::keeps).
    pub const fn keeps(self, keeps: &'static [&'static str]) -> Self {
        Self { keeps, ..self }
    }

    /// Sets [`About::stands_in_for`](field@About::stands_in_for).
    pub const fn stands_in_for(self, stands_in_for: &'static [&'static str]) -> Self {
        Self {
            stands_in_for,
            ..self
        }
    }
}

/// A pass over whole artifacts. Register it with `register!(Registration::pass::<P>())`.
///
/// Passes that take different kinds may share a name, and must then share their options.
pub trait Pass: 'static {
    /// The name, description and properties.
    const ABOUT: About;
    /// An artifact, or a `Vec` of [`Joined`] ones to gather the branches of all files.
    type In: Input;
    /// What the pass makes.
    type Out: Artifact;
    /// What pipelines can set.
    type Options: Options;

    /// Does the work.
    fn run(input: Self::In, options: &Self::Options, cx: &Context) -> Result<Self::Out>;
}

/// A pass that edits one function at a time.
/// Register it with `register!(Registration::function_pass::<P>())`.
pub trait FunctionPass: 'static {
    /// The name, description and properties.
    const ABOUT: About;
    /// The kind of module whose functions it edits.
    type On: Module;
    /// What pipelines can set.
    type Options: Options;

    /// Does the work.
    fn run(
        function: &mut <Self::On as Module>::Function,
        header: &<Self::On as Module>::Header,
        options: &Self::Options,
        cx: &Context,
    ) -> Result<()>;
}

/// A pass that turns one kind of module into another, a function at a time.
/// Register it with `register!(Registration::translation::<P>())`.
pub trait FunctionTranslation: 'static {
    /// The name, description and properties.
    const ABOUT: About;
    /// What the pass takes.
    type In: Module;
    /// What the pass makes.
    type Out: Module;
    /// What pipelines can set.
    type Options: Options;

    /// Translates everything but the functions, before any of them. It may keep `header`.
    fn header(
        header: &Arc<<Self::In as Module>::Header>,
        options: &Self::Options,
        cx: &Context,
    ) -> Result<<Self::Out as Module>::Header>;

    /// Translates one function.
    fn function(
        function: <Self::In as Module>::Function,
        old_header: &<Self::In as Module>::Header,
        new_header: &<Self::Out as Module>::Header,
        options: &Self::Options,
        cx: &Context,
    ) -> Result<<Self::Out as Module>::Function>;
}

/// What a [`Pass`] takes: one artifact, or a `Vec` of [`Joined`] ones.
pub trait Input: Sized {
    /// The kinds that it accepts.
    const KINDS: &'static [&'static str];
    /// Whether all branches of those kinds meet in this pass.
    const JOINS: bool;

    /// Builds the input from artifacts of those kinds, in the order of the command line.
    fn gather(artifacts: Vec<AnyArtifact>) -> Self;
}

impl<A: Artifact> Input for A {
    const KINDS: &'static [&'static str] = &[A::KIND];
    const JOINS: bool = false;

    fn gather(mut artifacts: Vec<AnyArtifact>) -> Self {
        artifacts
            .pop()
            .expect("a branch holds one artifact")
            .expect()
    }
}

/// One of the many inputs of a pass that joins branches: an artifact, or an enum of several.
pub trait Joined {
    /// The kinds that it accepts.
    const KINDS: &'static [&'static str];

    /// Takes an artifact of one of those kinds.
    fn from_artifact(artifact: AnyArtifact) -> Self;
}

impl<A: Artifact> Joined for A {
    const KINDS: &'static [&'static str] = &[A::KIND];

    fn from_artifact(artifact: AnyArtifact) -> Self {
        artifact.expect()
    }
}

impl<J: Joined> Input for Vec<J> {
    const KINDS: &'static [&'static str] = J::KINDS;
    const JOINS: bool = true;

    fn gather(artifacts: Vec<AnyArtifact>) -> Self {
        artifacts.into_iter().map(J::from_artifact).collect()
    }
}
