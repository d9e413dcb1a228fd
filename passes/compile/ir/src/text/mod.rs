//! The text and JSON forms of the IR.
//!
//! Both are spellings of one tree, [`syntax`], in which values and blocks have names. So naming
//! (`name`) and its inverse (`resolve`) are written once, and serde does the JSON.

mod json;
mod literal;
mod migrate;
mod name;
mod parse;
mod print;
mod resolve;
mod scan;
mod stored;
mod syntax;

use std::fmt;
use std::sync::Arc;

use callpipe_core::{
    AnyArtifact, Artifact, Context, Error, FileFormat, Printer, Result, SourceFile, Sources,
    Target, register,
};

pub(crate) use json::to_json;
pub use name::{Names, Point};

use crate::{Function, Module};

/// The version of both forms. Every later callpipe must read what this one writes.
const VERSION: u32 = 2;

register!(FileFormat {
    kind: Module::KIND,
    extensions: &["ir"],
    magic: None,
    read
});

fn read(file: Arc<SourceFile>, cx: &Context) -> Result<AnyArtifact> {
    resolve::module(parse::module(&file)?, cx.target()).map(AnyArtifact::new)
}

pub(crate) fn print(module: &Module, out: &mut Printer) -> fmt::Result {
    print::module(&name::module(module, out.target()), out)
}

impl Function {
    /// Reads the text of one function with 64-bit addresses, for examples and tests.
    pub fn parse(text: &str) -> Result<Self> {
        let target = Target::custom("example", "example", 64, "", "");
        let text = format!("ir {VERSION} example \"\"\n{text}\n");
        let file = Sources::default().add("example.ir", text.into_bytes(), false);
        let file = file.map_err(|why| Error::new(why.to_string()))?;
        let module = resolve::module(parse::module(&file)?, &target)?;
        let [function] = <[_; 1]>::try_from(module.functions)
            .map_err(|_| Error::new("expected one function"))?;
        Ok(function)
    }
}

impl Function {
    /// The text form, with what `comment` says of each point beside it, unless that is empty.
    pub fn annotated(&self, mut comment: impl FnMut(&mut Names, Point) -> String) -> String {
        let tree = name::function_with_comments(self, &mut comment);
        fmt::from_fn(|out| print::function(&tree, None, out)).to_string()
    }
}

/// The text form, without the linkage and attributes that the module holds.
impl fmt::Display for Function {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::function(&name::function(self), None, out)
    }
}
