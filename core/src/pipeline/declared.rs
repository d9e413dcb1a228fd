//! Passes that a pipeline file spells out in a table of its own, such as `[rules.NAME]`.
//!
//! The engine knows only the table's key. A crate that knows the artifact reads the rest.

use std::any::Any;
use std::sync::Arc;

use super::{Node, Pipeline, Setting};
use crate::runner::{self, Configured};
use crate::{About, Artifact, Context, Diagnostic, Module, Name, Options, Result, options};

/// A function pass that is made from a table of a pipeline file. What it does must depend only on
/// that table, which is what caches and saved pipelines keep of it, unless it says that it
/// [runs other code](DeclaredPass::RUNS_OTHER_CODE).
/// Register it with `register!(PassTable::of::<P>())`.
pub trait DeclaredPass: Sized + Send + Sync + 'static {
    /// The description and properties. The name is the key under which the tables are.
    const ABOUT: About;
    /// Whether the table only names the code that does the work. Nothing is then cached.
    const RUNS_OTHER_CODE: bool = false;
    /// The kind of module whose functions it edits.
    type On: Module;
    /// What pipelines can set, for each use.
    type Options: Options;

    /// Reads and checks one table.
    fn read(table: Node) -> Result<Self>;

    /// Keys that a saved pipeline must have in the place of the table's own, such as a path that
    /// leads to the same file from any folder.
    fn lasting_keys(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The error to give unless the pipeline [allows commands](Pipeline::allows_commands).
    fn refusal(&self) -> Option<Diagnostic> {
        None
    }

    /// The options of one use of the pass `name`.
    fn options(name: &str, settings: &[Setting]) -> Result<Self::Options> {
        options::resolve(name, settings)
    }

    /// Checks the options of one use, before anything runs.
    fn check(&self, options: &Self::Options) -> Result<()>;

    /// Does the work. It must keep no copy of `header` when it returns.
    fn run(
        &self,
        function: &mut <Self::On as Module>::Function,
        header: &Arc<<Self::On as Module>::Header>,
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
    pub(crate) runs_other_code: bool,
    declare: fn(&'static Self, &str, Node) -> Result<Declared>,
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
            runs_other_code: P::RUNS_OTHER_CODE,
            declare: Self::declare_as::<P>,
            configure: configure::<P>,
        }
    }

    pub(super) fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>()
    }

    pub(super) fn declare(&'static self, name: &str, table: Node) -> Result<Declared> {
        (self.declare)(self, name, table)
    }

    fn declare_as<P: DeclaredPass>(&'static self, name: &str, table: Node) -> Result<Declared> {
        let (pass, mut keys) = (P::read(table)?, table.data::<toml::Table>()?);
        for (key, value) in pass.lasting_keys() {
            keys.insert(key.into(), value.into());
        }
        let named = toml::Table::from_iter([(name.to_owned(), keys.into())]);
        let about = About {
            name: Name::new(name).as_str(),
            ..self.about
        };
        Ok(Declared {
            table: self,
            // The plan holds what it knows of passes for good; this leaks a few words for each table.
            about: Box::leak(Box::new(about)),
            toml: toml::Table::from_iter([(self.key.to_owned(), named.into())]).to_string(),
            refusal: pass.refusal(),
            pass: Arc::new(pass),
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
    pub refusal: Option<Diagnostic>,
    pass: AnyPass,
}

impl Declared {
    pub fn configure(&self, settings: &[Setting]) -> Result<Configured> {
        (self.table.configure)(self, settings)
    }
}

fn configure<P: DeclaredPass>(declared: &Declared, settings: &[Setting]) -> Result<Configured> {
    let pass: Arc<P> = (declared.pass.clone().downcast()).expect("the same table has read it");
    let options = P::options(declared.about.name, settings)?;
    pass.check(&options)?;
    Ok(Configured {
        options: serde_json::to_value(&options).expect("options are plain data"),
        runner: runner::editing::<P::On>(move |function, header, cx| {
            let header = header.clone().downcast().expect(runner::CHECKED);
            pass.run(function, &header, &options, cx)
        }),
    })
}

impl Pipeline {
    /// The pass that the pipeline declares under this name, if it is a `P`.
    pub fn declared<P: DeclaredPass>(&self, name: &str) -> Option<&P> {
        self.declared.get(name)?.pass.downcast_ref()
    }
}
