//! What a pipeline file adds to its target in a table of its own, such as `[instructions.NAME]`.
//!
//! The engine knows only the table's key. The target's crate reads the rest, and finds it again
//! with [`Target::parts`] when it makes its services.

use std::any::Any;
use std::sync::Arc;

use super::{Node, Word};
use crate::{Error, Origin, Result, Target};

/// An addition to the targets of one family. What it does must depend only on its name and table,
/// which is what caches and saved pipelines keep of it.
/// Register it with `register!(PartTable::of::<P>())`.
pub trait TargetPart: Sized + Send + Sync + 'static {
    /// The key under which the tables are.
    const KEY: &'static str;
    /// The family of the targets that can have it.
    const FAMILY: &'static str;

    /// Reads and checks one table.
    fn read(name: &Word, table: Node) -> Result<Self>;

    /// Checks that the target's parts of this type suit it and each other.
    fn check(target: &Target) -> Result<()>;
}

type AnyPart = Box<dyn Any + Send + Sync>;

/// A [`TargetPart`] with its type erased.
#[derive(Debug)]
pub struct PartTable {
    pub(super) key: &'static str,
    family: &'static str,
    read: fn(&Word, Node) -> Result<AnyPart>,
    check: fn(&Target) -> Result<()>,
}

inventory::collect!(PartTable);

impl PartTable {
    /// Describes a [`TargetPart`].
    pub const fn of<P: TargetPart>() -> Self {
        Self {
            key: P::KEY,
            family: P::FAMILY,
            read: |name, table| Ok(Box::new(P::read(name, table)?)),
            check: P::check,
        }
    }

    pub(super) fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>()
    }

    pub(super) fn declare(&'static self, name: Word, table: Node) -> Result<Part> {
        let value = (self.read)(&name, table)?;
        let named = toml::Table::from_iter([(name.0.clone(), table.data()?)]);
        Ok(Part {
            table: self,
            name: name.0,
            origin: name.1,
            toml: toml::Table::from_iter([(self.key.to_owned(), named.into())]).to_string(),
            value,
        })
    }
}

/// One table, read and checked.
#[derive(Debug)]
pub(crate) struct Part {
    pub table: &'static PartTable,
    pub name: String,
    origin: Origin,
    /// The table with its heading.
    toml: String,
    value: AnyPart,
}

impl Target {
    /// The parts of type `P` that the pipeline has added, in the order of their names.
    pub fn parts<P: TargetPart>(&self) -> impl Iterator<Item = &P> {
        (self.parts.iter()).filter_map(|part| part.value.downcast_ref())
    }

    /// The name of each part, of whatever type.
    pub fn part_names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|part| part.name.as_str())
    }

    /// The tables of all its parts, as a saved pipeline has them.
    pub fn parts_to_toml(&self) -> String {
        (self.parts.iter()).fold(String::new(), |text, part| text + "\n" + &part.toml)
    }

    /// The same machine, with only the parts whose names `keeps` accepts.
    pub fn keeping_parts(&self, keeps: impl Fn(&str) -> bool) -> Self {
        let (march, abi) = (&self.march, &self.abi);
        let mut target = Self::custom(self.name, self.family, self.pointer_bits, march, abi);
        let kept = self.parts.iter().filter(|part| keeps(&part.name));
        target.parts.extend(kept.cloned());
        target
    }

    pub(super) fn with_parts(mut self, parts: Vec<Arc<Part>>) -> Result<Self> {
        if let Some(part) = parts.iter().find(|part| part.table.family != self.family) {
            let PartTable { key, family, .. } = part.table;
            let message = format!("`[{key}]` is for {family} targets, not `{}`", self.name);
            return Err(Error::at(part.origin, message));
        }
        self.parts = parts;
        for table in PartTable::all() {
            if self.parts.iter().any(|part| part.table.key == table.key) {
                (table.check)(&self)?;
            }
        }
        Ok(self)
    }
}
