//! The pass that a `[python.NAME]` table makes.
//!
//! Every callpipe reads the table, so that each can say what is wrong with it. Only the one in the
//! Python package has an interpreter, which it hands to [`set_interpreter`].

use std::path::{self, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use callpipe_core::pipeline::{DeclaredPass, Node, PassTable, Setting, unknown_key};
use callpipe_core::{About, Context, Diagnostic, Error, Json, Origin, Result, register};
use callpipe_ir::{Function, Header, Module, SSA};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a Python function is.
pub struct PythonPass {
    /// The absolute path of its file. Without one, the running Python program has lent it.
    pub file: Option<PathBuf>,
    /// Its name there.
    pub function: String,
    origin: Origin,
}

/// One use of a Python pass.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    /// The name of the pass.
    #[serde(skip)]
    pub pass: String,
    /// The function's keyword arguments, with `-` for `_`.
    #[serde(flatten)]
    pub keywords: serde_json::Map<String, Json>,
}

/// Runs a Python pass on one function.
pub type Interpreter = fn(&PythonPass, &mut Function, &Arc<Header>, &Call, &Context) -> Result<()>;

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

/// Lets pipelines use Python passes from now on.
pub fn set_interpreter(interpreter: Interpreter) {
    // A Python process does much in one life, and may have work of its own for huge pages.
    crate::allocator::use_huge_pages();
    _ = INTERPRETER.set(interpreter);
}

register!(PassTable::of::<PythonPass>());

impl PythonPass {
    fn interpreter(&self) -> Result<Interpreter> {
        INTERPRETER.get().copied().ok_or_else(|| {
            Diagnostic::error(self.origin, "this callpipe cannot run a pass in Python")
                .help("install callpipe's wheel with pip, and use the `callpipe` command that comes with it")
                .into()
        })
    }
}

impl DeclaredPass for PythonPass {
    const ABOUT: About = About::new("python", "A Python function").requires(&[SSA]);
    const RUNS_OTHER_CODE: bool = true;
    type On = Module;
    type Options = Call;

    fn read(table: Node) -> Result<Self> {
        let (mut file, mut function, mut lent) = (None, None, None);
        for (key, value) in table.entries()? {
            match key.0.as_str() {
                "file" => file = Some(find(value)?),
                "function" => function = Some(value.text()?),
                "lent" => lent = Some(value.text()?),
                _ => return Err(unknown_key(&key, &["file", "function"])),
            }
        }
        let origin = table.origin();
        match (&file, function, lent) {
            (Some(_), Some(function), None) | (None, None, Some(function)) => Ok(Self {
                file,
                function: function.into(),
                origin,
            }),
            _ => Err(Error::at(
                origin,
                "a Python pass needs `file` and `function`",
            )),
        }
    }

    fn lasting_keys(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter((self.file.iter()).map(|file| ("file", file.to_string_lossy().into())))
    }

    fn refusal(&self) -> Option<Diagnostic> {
        let message = format!(
            "this pass runs the Python file `{}`",
            self.file.as_ref()?.display()
        );
        let help = "if you trust this pipeline, pass `--allow-commands`";
        Some(Diagnostic::error(self.origin, message).help(help))
    }

    /// Only the function knows its options, and planning must not run its file.
    fn options(name: &str, settings: &[Setting]) -> Result<Call> {
        let pair = |it: &Setting| (it.key.replace('_', "-"), it.value.clone());
        Ok(Call {
            pass: name.into(),
            keywords: settings.iter().map(pair).collect(),
        })
    }

    fn check(&self, _: &Call) -> Result<()> {
        self.interpreter()?;
        match &self.file {
            Some(file) if !file.is_file() => {
                let message = format!("there is no file `{}`", file.display());
                Err(Error::at(self.origin, message))
            }
            _ => Ok(()),
        }
    }

    fn run(
        &self,
        function: &mut Function,
        header: &Arc<Header>,
        call: &Call,
        cx: &Context,
    ) -> Result<()> {
        self.interpreter()?(self, function, header, call, cx)
    }
}

/// The path that `value` gives from the folder of its pipeline file.
fn find(value: Node) -> Result<PathBuf> {
    let path = Path::new(value.file_name()).with_file_name(value.text()?);
    path::absolute(&path).map_err(|why| {
        let message = format!("cannot find `{}`: {why}", path.display());
        Error::at(value.origin(), message)
    })
}
