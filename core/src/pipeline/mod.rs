//! Pipelines: which passes run, in what order, with which options.
//!
//! A [`Pipeline`] is a pipeline file with `extends`, groups and edits worked in. It holds names
//! only; [`Plan`](crate::Plan) looks them up and checks their order.

mod adapt;
mod declared;
mod edit;
mod file;
mod layers;
mod node;
mod parts;
pub(crate) mod sources;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use declared::Declared;
pub use declared::{DeclaredPass, PassTable};
pub use edit::{Edit, Selector};
pub use node::{Node, Word, unknown_key};
pub(crate) use parts::Part;
pub use parts::{PartTable, TargetPart};

use crate::external::ExternalPass;
use crate::{Error, Json, Origin, Result, Target};

/// A pipeline that users can name instead of giving a path.
pub struct BuiltinPipeline {
    /// Such as `full`.
    pub name: &'static str,
    /// Where its file is, inside a [`Mount`](crate::Mount).
    pub path: &'static str,
}

inventory::collect!(BuiltinPipeline);

impl BuiltinPipeline {
    /// Every built-in pipeline, sorted by name.
    pub fn all() -> Vec<&'static BuiltinPipeline> {
        let mut all: Vec<_> = inventory::iter::<BuiltinPipeline>().collect();
        all.sort_by_key(|builtin| builtin.name);
        all
    }
}

/// A value for one option of a pass.
#[derive(Clone, Debug)]
pub struct Setting {
    /// The option's name.
    pub key: String,
    /// Its value.
    pub value: Json,
    /// Whether the value is one more item of a list, as with `-I`.
    pub appends: bool,
    /// Where it is written.
    pub origin: Origin,
}

impl Setting {
    /// Replaces the value of `key`.
    pub fn new(key: &str, value: impl Into<Json>) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            appends: false,
            origin: Origin::NONE,
        }
    }

    /// Adds an item to the list `key`.
    pub fn append(key: &str, item: impl Into<Json>) -> Self {
        Self {
            appends: true,
            ..Self::new(key, item)
        }
    }

    /// A setting from the command line, where a word needs no quotes to be a string.
    pub fn parse(key: &str, text: &str) -> Self {
        let value = text
            .parse::<toml::Value>()
            .ok()
            .and_then(|value| serde_json::to_value(value).ok());
        Self::new(key, value.unwrap_or_else(|| text.into()))
    }
}

/// One entry of a pipeline: a use of a pass or of a group.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub name: String,
    pub origin: Origin,
    /// The entry's own options, which win over those of `[options]`.
    pub settings: Vec<Setting>,
    pub group: Option<Group>,
}

#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub steps: Vec<Step>,
    /// The most rounds to run while waiting for a fixed point.
    pub rounds: u32,
}

impl Step {
    fn named(name: &str, origin: Origin) -> Self {
        Self {
            name: name.into(),
            origin,
            settings: Vec::new(),
            group: None,
        }
    }
}

/// A sequence of passes with their options.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    /// What the pipeline is for.
    pub description: String,
    /// The files to run when the user names none.
    pub inputs: Vec<PathBuf>,
    /// Whether its external passes may run. Only the user can say so, never a file.
    pub allows_commands: bool,
    target: Option<(String, Origin)>,
    march: Option<String>,
    abi: Option<String>,
    /// By their names and keys.
    parts: BTreeMap<(String, &'static str), Arc<Part>>,
    pub(crate) steps: Vec<Step>,
    groups: BTreeMap<String, Group>,
    pub(crate) externals: BTreeMap<String, Arc<ExternalPass>>,
    pub(crate) declared: BTreeMap<String, Arc<Declared>>,
    pub(crate) options: BTreeMap<String, Vec<Setting>>,
}

impl Pipeline {
    /// The target to build for. Each choice that the user makes drops the pipeline's own later
    /// ones, since `rv32im` means nothing on another target.
    pub fn target(
        &self,
        name: Option<&str>,
        march: Option<&str>,
        abi: Option<&str>,
    ) -> Result<Target> {
        let own = self
            .target
            .as_ref()
            .map(|(name, origin)| (name.as_str(), *origin));
        let Some((chosen, origin)) = name.map(|name| (name, Origin::NONE)).or(own) else {
            return Err(Error::new(
                "the pipeline names no target; add `target = …` or pass `--target`",
            ));
        };
        // The pipeline's `march` and `abi` suit only its own target, and its `abi` only that `march`.
        let keeps_target = own.is_none_or(|(own, _)| own == chosen);
        let (march, abi) = match keeps_target && march.is_none() {
            true => (self.march.as_deref(), abi.or(self.abi.as_deref())),
            false => (march, abi),
        };
        let parts = self.parts.values().cloned().collect();
        Target::named_at(origin, chosen, march, abi)?.with_parts(parts)
    }

    /// Whether the pipeline uses a pass or group of this name.
    pub fn uses(&self, name: &str) -> bool {
        self.names().contains(&name)
    }

    /// Whether the pipeline uses an external pass, or another whose code is not callpipe's.
    pub fn starts_commands(&self) -> bool {
        let declared = (self.declared.iter()).filter(|(_, pass)| pass.table.runs_other_code);
        let mut names = self.externals.keys().chain(declared.map(|(name, _)| name));
        names.any(|name| self.uses(name))
    }

    /// The name of each use of a pass or group, in order.
    pub fn names(&self) -> Vec<&str> {
        fn collect<'a>(steps: &'a [Step], names: &mut Vec<&'a str>) {
            for step in steps {
                names.push(&step.name);
                if let Some(group) = &step.group {
                    collect(&group.steps, names);
                }
            }
        }
        let mut names = Vec::new();
        collect(&self.steps, &mut names);
        names
    }
}
