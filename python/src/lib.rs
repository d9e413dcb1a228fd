//! `callpipe._native`, the Rust side of the Python package. Its types are in `_native.pyi`.
//!
//! One rule keeps it from deadlock: no thread waits for the engine while it holds the interpreter's
//! lock, since the engine's threads take that lock to run a Python pass.
#![cfg(feature = "extension")]

mod build;
mod errors;
mod interrupt;
mod ir;
mod learning;
mod module;
mod pass;

use std::ffi::OsString;
use std::path::PathBuf;

use callpipe::engine::pipeline::BuiltinPipeline;
use callpipe::engine::{CacheKey, Registration, Sources};
use callpipe::workbench::Suite;
use callpipe::workbench::comparison::Comparison;
use pyo3::prelude::*;

use crate::errors::{OrRaise, error};

/// Runs a command line of `callpipe`, and gives its exit status.
#[pyfunction]
fn main(py: Python, words: Vec<OsString>) -> u8 {
    py.detach(|| callpipe::main_with(words))
}

/// The names of the built-in pipelines.
#[pyfunction]
fn pipelines() -> Vec<&'static str> {
    BuiltinPipeline::all().iter().map(|it| it.name).collect()
}

/// Whether a pass of this name is built in.
#[pyfunction]
fn is_pass(name: &str) -> bool {
    Registration::named(name).next().is_some()
}

/// Each program of the built-in suite, with its files.
#[pyfunction]
fn suite() -> Vec<(String, Vec<OsString>)> {
    let programs = Suite::built_in().programs.into_iter();
    let text = |files: Vec<PathBuf>| files.into_iter().map(Into::into).collect();
    programs.map(|it| (it.name, text(it.files))).collect()
}

/// The tables of `compare` for rows in JSON, as text and as a page.
#[pyfunction]
fn tables(rows: &str) -> PyResult<(String, String)> {
    let rows = serde_json::from_str(rows).map_err(error)?;
    let comparison = Comparison::new(rows).or_raise(&Sources::default())?;
    Ok((comparison.to_text(), comparison.to_html()))
}

#[pymodule(gil_used = true)]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    // The running program is Python, which stays the same when callpipe is upgraded.
    CacheKey::set_binary(module.filename()?.extract()?);
    callpipe::python::set_interpreter(pass::interpret);
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("FEATURES", learning::feature_names())?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(pipelines, module)?)?;
    module.add_function(wrap_pyfunction!(is_pass, module)?)?;
    module.add_function(wrap_pyfunction!(suite, module)?)?;
    module.add_function(wrap_pyfunction!(tables, module)?)?;
    module.add_class::<build::Build>()?;
    module.add_class::<module::Units>()?;
    ir::add_classes(module)
}
