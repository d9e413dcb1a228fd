//! The engine's diagnostics as Python's exceptions and warnings.

use std::fmt::Display;

use callpipe::engine::{self, Diagnostic, Severity, Sources};
use pyo3::prelude::*;

pyo3::import_exception!(callpipe.errors, Error);
pyo3::import_exception!(callpipe.errors, PassError);
pyo3::import_exception!(callpipe.errors, StaleError);

pub fn error(message: impl Display) -> PyErr {
    Error::new_err(message.to_string())
}

pub fn render(diagnostic: &Diagnostic, sources: &Sources) -> String {
    let text = diagnostic.render(sources, false);
    let text = text.strip_prefix("error: ").unwrap_or(&text);
    // The engine speaks to users of the command line.
    (text.trim_end()).replace("pass `--allow-commands`", "pass `allow_commands=True`")
}

pub trait OrRaise<T> {
    fn or_raise(self, sources: &Sources) -> PyResult<T>;
}

impl<T> OrRaise<T> for engine::Result<T> {
    fn or_raise(self, sources: &Sources) -> PyResult<T> {
        self.map_err(|failure| match failure.into_diagnostic() {
            Some(diagnostic) => error(render(&diagnostic, sources)),
            None => error("a pass failed"),
        })
    }
}

/// What one piece of the engine's work has left behind.
pub struct Done<T> {
    result: engine::Result<T>,
    said: Vec<Diagnostic>,
    /// The first failure of a Python pass on the way.
    raised: Option<PyErr>,
}

pub type Report<'a> = dyn FnMut(Diagnostic) + Send + 'a;

impl<T> Done<T> {
    /// Does `work`, and keeps all that it reports.
    pub fn of(work: impl FnOnce(&mut Report) -> engine::Result<T>) -> Self {
        let mut said = Vec::new();
        let result = work(&mut |diagnostic| said.push(diagnostic));
        let raised = crate::pass::take_failure();
        Self {
            result,
            said,
            raised,
        }
    }

    /// Gives the warnings to Python, and raises the errors.
    pub fn or_raise(self, py: Python, sources: &Sources) -> PyResult<T> {
        let mut errors = Vec::new();
        for diagnostic in &self.said {
            match diagnostic.severity {
                Severity::Error => errors.push(render(diagnostic, sources)),
                Severity::Warning => {
                    let text = render(diagnostic, sources);
                    py.import("callpipe.errors")?
                        .call_method1("warn", (text,))?;
                }
                // A crash of the program is a part of its outcome.
                Severity::Fault | Severity::Remark => {}
            }
        }
        match self.raised {
            Some(raised) if self.result.is_err() => Err(raised),
            _ if errors.is_empty() => self.result.or_raise(sources),
            _ => Err(error(errors.join("\n"))),
        }
    }
}
