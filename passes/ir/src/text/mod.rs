//! The text and JSON forms of the IR.
//!
//! Both are spellings of one tree, [`syntax`], in which values and blocks have names. So naming
//! (`name`) and its inverse (`resolve`) are written once, and serde does the JSON.

mod literal;
mod name;
mod parse;
mod print;
mod resolve;
mod scan;
mod syntax;

use std::fmt;
use std::sync::Arc;

use callpipe_core::{
    AnyArtifact, Artifact, Context, FileFormat, Json, Printer, Result, SourceFile, Target, register,
};

use crate::{Function, Module};

/// The version of both forms. Every later callpipe must read what this one writes.
const VERSION: u32 = 1;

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

pub(crate) fn to_json(module: &Module, target: &Target) -> Json {
    serde_json::to_value(name::module(module, target)).expect("the syntax tree is plain data")
}

/// The text form, without the linkage and attributes that the module holds.
impl fmt::Display for Function {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::function(&name::function(self), None, out)
    }
}
