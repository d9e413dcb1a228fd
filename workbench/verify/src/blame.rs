//! The report on a wrong pass.

use callpipe_core::plan::Stage;
use callpipe_core::{Diagnostic, Name, Origin, Session};
use callpipe_ir::Block;

use crate::behaviour::{Difference, Judge};

use crate::mix::function_named;
use crate::program::{Form, Program};

/// Where a pipeline first changes what a program does.
pub struct Blame<'a> {
    /// The pass, as `plan` labels it. There are several if the program cannot be run between them.
    pub passes: Vec<String>,
    /// The text of the function, or else of the file, before the pass.
    pub before: String,
    /// The same after it. Both are empty if the fault cannot be tied to one step.
    pub after: String,
    difference: Difference,
    pub(crate) case: Option<(Culprit, Case<'a>)>,
}

/// The code that the pass gets wrong.
pub(crate) struct Culprit {
    pub file: usize,
    pub function: Option<Name>,
    file_name: String,
    origin: Origin,
}

/// All that it takes to show the fault again.
pub(crate) struct Case<'a> {
    /// The last IR that is right.
    pub program: Program,
    pub is_ssa: bool,
    /// The stages that lead from there to the wrong ones.
    pub preparation: Vec<&'a Stage>,
    /// The wrong stages; none if the trusted back end is wrong.
    pub stages: Vec<&'a Stage>,
    pub judge: Judge,
    /// The blocks of the function that the pass is known to have changed.
    pub changed: Vec<Block>,
}

impl Culprit {
    pub fn new(ir: &Program, file: usize, function: Option<Name>) -> Self {
        let module = ir[file].ir();
        let body = module
            .zip(function)
            .and_then(|(module, name)| function_named(module, name));
        Self {
            file,
            function,
            file_name: module.map_or_else(String::new, |module| module.header.source.clone()),
            origin: body.map_or(Origin::NONE, |body| body.origin),
        }
    }
}

impl<'a> Blame<'a> {
    pub(crate) fn new(stages: &[&Stage], difference: Difference) -> Self {
        Self {
            passes: stages.iter().map(|stage| stage.label.clone()).collect(),
            before: String::new(),
            after: String::new(),
            difference,
            case: None,
        }
    }

    pub(crate) fn at(self, culprit: Culprit, case: Case<'a>) -> Self {
        let case = Some((culprit, case));
        Self { case, ..self }
    }

    /// The function that the pass gets wrong, unless the fault lies in data or symbols, or comes
    /// after the assembler.
    pub fn function(&self) -> Option<Name> {
        self.case.as_ref()?.0.function
    }

    fn joins(&self) -> bool {
        let mut stages = self.case.iter().flat_map(|(_, case)| &case.stages);
        stages.any(|stage| stage.joins())
    }

    /// The finding in words.
    pub fn diagnostic(&self) -> Diagnostic {
        let who = match &self.passes[..] {
            [pass] => format!("the pass `{pass}`"),
            passes => format!("one of the passes `{}`", passes.join("`, `")),
        };
        let culprit = self.case.as_ref().map(|(culprit, _)| culprit);
        let what = match (self.function(), culprit) {
            (Some(function), _) => format!("the function `{function}`"),
            (None, Some(_)) if self.joins() => "the program".into(),
            (None, Some(culprit)) => format!("the file `{}`", culprit.file_name),
            (None, None) => "the executable".into(),
        };
        let origin = culprit.map_or(Origin::NONE, |culprit| culprit.origin);
        Diagnostic::error(origin, format!("{who} breaks {what}")).note(
            self.difference.origin,
            format!("after it, {}", self.difference.text),
        )
    }
}

/// The text of one function of `form`, or of all of it.
pub(crate) fn text_of(form: &Form, function: Option<Name>, session: &Session) -> String {
    let Some(name) = function else {
        return form.text(session);
    };
    let mut form = form.clone();
    match &mut form {
        Form::Ir(module) => {
            return function_named(module, name).map_or_else(String::new, ToString::to_string);
        }
        Form::Machine(module, _) => module.functions.retain(|each| each.name == name),
        Form::Assembly(assembly) => {
            assembly.header.statements.clear();
            assembly.functions.retain(|each| each.name == name);
        }
        Form::Object(_) | Form::Foreign(_) => {}
    }
    form.text(session)
}
