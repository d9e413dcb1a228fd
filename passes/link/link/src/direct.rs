//! Lets the target rewrite code whose symbols have turned out to be the output's own.
//!
//! A compiler that cannot tell where a symbol will be defined reaches it through a table or a call
//! of the loader. This comes before anything is collected, so that neither is linked for nothing.

use callpipe_asm::SymbolKind;
use callpipe_core::Result;

use crate::exports::Exports;
use crate::program::{Edit, Gaps, Output, Program};
use crate::write::relocation_error;
use crate::{Knowledge, Relocator};

/// Gives every section of code in its new form. A target that shrinks code is left to `relax`.
pub(crate) fn make_direct(
    program: &Program,
    exports: &Exports,
    relocator: &dyn Relocator,
    may_improve: bool,
) -> Result<Vec<Edit>> {
    if relocator.conventions().shrinks_code {
        return Ok(Vec::new());
    }
    let mut edits = Vec::new();
    for (file, contents) in program.files.iter().enumerate() {
        let is_own = |symbol| {
            let referent = program.referent(file, symbol);
            let definition = program.meaning(referent).map(|id| program.symbol(id));
            exports.preemptible(referent).is_none()
                && definition.is_some_and(|symbol| {
                    symbol.section().is_some() && symbol.kind != SymbolKind::IndirectFunction
                })
        };
        let knowledge = Knowledge {
            is_static: program.output == Output::Static,
            may_improve,
            is_own: &is_own,
        };
        let sections = contents.object.sections.iter().enumerate();
        for (index, section) in sections.filter(|(_, section)| section.name.is_code()) {
            let mut section = section.clone();
            (relocator.make_direct(&mut section, &knowledge))
                .map_err(|error| relocation_error(&contents.object, &section, error))?;
            edits.push(Edit::Rewrite((file, index), section, Gaps::default()));
        }
    }
    Ok(edits)
}
