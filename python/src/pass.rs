//! Runs a Python function as a pass.

use std::cell::Cell;
use std::sync::Arc;

use callpipe::engine::{self, Context, Diagnostic, Json};
use callpipe::ir::{Function, Header};
use callpipe::python::{Call, PythonPass};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::errors::{PassError, render};
use crate::interrupt;
use crate::ir::Code;

thread_local! {
    static FAILURE: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// The first failure of a Python pass on this thread, since the last call.
pub fn take_failure() -> Option<PyErr> {
    FAILURE.take()
}

/// Why a pass failed on a function.
pub struct Failure {
    diagnostic: Box<Diagnostic>,
    cause: Option<PyErr>,
}

impl Failure {
    /// The exception for a caller in Python, which gets the pass's own as its cause.
    pub fn to_exception(&self, py: Python, cx: &Context) -> PyErr {
        let cause = self.cause.as_ref().map(|cause| cause.clone_ref(py));
        match cause {
            Some(cause) if cause.is_instance_of::<PyKeyboardInterrupt>(py) => cause,
            _ => {
                let exception = PassError::new_err(render(&self.diagnostic, cx.sources()));
                exception.set_cause(py, cause);
                exception
            }
        }
    }
}

/// Lends `function` to `body`, and checks what comes back.
pub fn run(
    py: Python,
    pass: &str,
    function: &mut Function,
    header: &Arc<Header>,
    cx: &Context,
    body: impl FnOnce(crate::ir::Function) -> PyResult<()>,
) -> Result<(), Failure> {
    // Code that never runs may use values that are never defined.
    function.remove_unreachable_blocks();
    let (name, origin, revision) = (function.name, function.origin, function.revision());
    let result = Code::lend(function, header, cx, body);
    if let Err(cause) = result {
        let message = format!("the pass `{pass}` failed on the function `{name}`: {cause}");
        return Err(Failure {
            diagnostic: Diagnostic::error(origin, message).into(),
            cause: Some(cause.clone_ref(py)),
        });
    }
    if function.revision() == revision {
        return Ok(());
    }
    function.remove_unreachable_blocks();
    match function.verify().err().and_then(|it| it.into_diagnostic()) {
        None => Ok(()),
        Some(mut diagnostic) => {
            diagnostic.message = format!("the pass `{pass}` made {}", diagnostic.message);
            Err(Failure {
                diagnostic: diagnostic.into(),
                cause: None,
            })
        }
    }
}

/// Runs the pass of a `[python.NAME]` table, on whichever thread the engine has chosen.
pub fn interpret(
    pass: &PythonPass,
    function: &mut Function,
    header: &Arc<Header>,
    call: &Call,
    cx: &Context,
) -> engine::Result<()> {
    let result = interrupt::attach(|py| {
        let keywords = Json::from(call.keywords.clone()).to_string();
        let body = |handle| {
            let arguments = (&pass.file, &pass.function, handle, keywords);
            py.import("callpipe._passes")?
                .call_method1("call", arguments)?;
            Ok(())
        };
        run(py, &call.pass, function, header, cx, body).map_err(|failure| {
            if interrupt::has_caller() {
                let first = FAILURE
                    .take()
                    .unwrap_or_else(|| failure.to_exception(py, cx));
                FAILURE.set(Some(first));
            }
            match failure.cause.and_then(|cause| traceback(py, cause).ok()) {
                Some(text) if !text.is_empty() => {
                    failure.diagnostic.note(engine::Origin::NONE, text).into()
                }
                _ => (*failure.diagnostic).into(),
            }
        })
    });
    result.unwrap_or_else(|| Err(engine::Error::reported()))
}

fn traceback(py: Python, cause: PyErr) -> PyResult<String> {
    let passes = py.import("callpipe._passes")?;
    passes
        .call_method1("frames", (cause.into_value(py),))?
        .extract()
}
