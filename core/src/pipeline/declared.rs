//! Passes that a pipeline file spells out in a table of its own, such as `[rules.NAME]`.
//!
//! The engine knows only the table's key. A crate that knows the artifact reads the rest.

use std::any::Any;
use std::sync::Arc;

use super::{Node, Pipeline, Setting};
use crate::runner::{self, Configured};
use crate::{About, Artifact, Context, Module, Name, Options, Result, options};

/// A function pass that is made from a table of a pipeline file. What it does must depend only on
/// that table, which is what caches and saved pipelines keep of it.
/// Register it with `register!(PassTable::of::<P>())`.
pub trait DeclaredPass: Sized + Send + Sync + 'static {
    /// The description and properties. The name is the key under which the tables are.
    const ABOUT: About;
    /// The kind of module whose functions it edits.
    type On: Module;
    /// What pipelines can set, for each use.
    type Options: Options;

    /// Reads and checks one table.
    fn read(table: Node) -> Result<Self>;

    /// Checks the options of one use, before anything runs.
    fn check(&self, options: &Self::Options) -> Result<()>;

    /// Does the work.
    fn run(
        &self,
        function: &mut <Self::On as Module>::Function,
        header: &<Self::On as Module>::Header,
        options: &Self::Options,
        cx: &Context,
    ) -> Result<()>;
}

type AnyPass = Arc<dyn Any + Send + Sync>;

/// A [`DeclaredPass`] with its types erased.
#[derive(Debug)]
pub struct PassTable {
    pub(super) key: &'static str,
    about: About,
    pub(crate) kind: &'static str,
    read: fn(Node) -> Result<AnyPass>,
    configure: fn(&Declared, &[Setting]) -> Result<Configured>,
}

inventory::collect!(PassTable);

impl PassTable {
    /// Describes a [`DeclaredPass`].
    pub const fn of<P: DeclaredPass>() -> Self {
        Self {
            key: P::ABOUT.name,
            about: P::ABOUT,
            kind: P::On::KIND,
            read: |table| Ok(Arc::new(P::read(table)?)),
            configure: configure::<P>,
        }
    }

    pub(super) fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>()
    }

    pub(super) fn declare(&'static self, name: &str, table: Node) -> Result<Declared> {
        let pass = (self.read)(table)?;
        let named = toml::Table::from_iter([(name.to_owned(), table.data()?)]);
        let about = About {
            name: Name::new(name).as_str(),
            ..self.about
        };
        Ok(Declared {
            table: self,
            // The plan holds what it knows of passes for good; this leaks a few words for each table.
            about: Box::leak(Box::new(about)),
            toml: toml::Table::from_iter([(self.key.to_owned(), named.into())]).to_string(),
            pass,
        })
    }
}

/// One table, read and checked.
#[derive(Debug)]
pub(crate) struct Declared {
    pub table: &'static PassTable,
    pub about: &'static About,
    /// The table with its heading, as a saved pipeline has it.
    pub toml: String,
    pass: AnyPass,
}

impl Declared {
    pub fn configure(&self, settings: &[Setting]) -> Result<Configured> {
        (self.table.configure)(self, settings)
    }
}

fn configure<P: DeclaredPass>(declared: &Declared, settings: &[Setting]) -> Result<Configured> {
    let pass: Arc<P> = (declared.pass.clone().downcast()).expect("the same table has read it");
    let options: P::Options = options::resolve(declared.about.name, settings)?;
    pass.check(&options)?;
    Ok(Configured {
        options: serde_json::to_value(&options).expect("options are plain data"),
        runner: runner::editing::<P::On>(move |function, header, cx| {
            pass.run(function, header, &options, cx)
        }),
    })
}

impl Pipeline {
    /// The pass that the pipeline declares under this name, if it is a `P`.
    pub fn declared<P: DeclaredPass>(&self, name: &str) -> Option<&P> {
        self.declared.get(name)?.pass.downcast_ref()
    }
}
