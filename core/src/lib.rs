//! The callpipe engine. It knows neither C nor any instruction set.
//!
//! An [`Artifact`] is one form of a program, and a [`Pass`] turns one artifact into the next.
//! A [`Pipeline`] lists passes by name. A [`Plan`] checks that list against the input files and
//! runs it within a [`Session`], showing intermediate forms to any [`Observer`] that asks.
//!
//! Passes, file formats, targets and their services all register themselves with one line, so a
//! crate outside this workspace can add any of them.

mod artifact;
mod cache;
mod counters;
mod diagnostic;
pub mod external;
pub mod files;
mod guest;
pub mod host;
mod name;
mod options;
mod pass;
pub mod pipeline;
mod places;
pub mod plan;
mod registry;
mod render;
mod runner;
pub mod scan;
mod session;
mod source;
mod target;
pub mod testing;
mod view;

pub use artifact::{AnyArtifact, Artifact, Json, Module, Printer, Statistics};
pub use cache::{Cache, CacheKey};
pub use counters::Counters;
pub use diagnostic::{Diagnostic, Error, Note, Result, Severity, nearest};
pub use files::{FileFormat, Mount};
pub use guest::Guest;
pub use name::Name;
pub use options::{NoOptions, OptionInfo, Options};
pub use pass::{About, FunctionPass, FunctionTranslation, Input, Joined, Pass};
pub use pipeline::Pipeline;
pub use places::Places;
pub use plan::{Observer, Plan};
pub use registry::Registration;
pub use session::{
    Context, Session, set_thread_count, thread_count, with_own_thread, with_threads,
};
pub use source::{Expansion, ExpansionWriter, Inlining, Origin, Place, SourceFile, Sources};
pub use target::{Service, Target, TargetDefinition};
pub use view::{FileChanges, View};

/// Registers a [`Registration`], [`FileFormat`], [`Mount`], [`TargetDefinition`] or [`Service`].
pub use inventory::submit as register;
