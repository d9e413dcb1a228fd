//! Lets the target rewrite code whose symbols have turned out to be the output's own.
//!
//! A compiler that cannot tell where a symbol will be defined reaches it through a table or a call
//! of the loader. This comes before anything is collected, so that neither is linked for nothing.

use callpipe_asm::SymbolKind;
use callpipe_asm::object::Section;
use callpipe_core::Result;

use crate::program::{Output, Program};
use crate::write::relocation_error;
use crate::{Knowledge, Relocator};

pub(crate) fn make_direct(
    program: &mut Program,
    relocator: &dyn Relocator,
    may_improve: bool,
) -> Result<()> {
    for file in 0..program.files.len() {
        // The sections are set aside, to be changed while the symbols are read.
        let mut sections = std::mem::take(&mut program.files[file].object.sections);
        let is_own = |symbol| {
            let referent = program.referent(file, symbol);
            let definition = program.meaning(referent).map(|id| program.symbol(id));
            program.preemptible(referent).is_none()
                && definition.is_some_and(|symbol| {
                    symbol.section().is_some() && symbol.kind != SymbolKind::IndirectFunction
                })
        };
        let knowledge = Knowledge {
            is_static: program.output == Output::Static,
            may_improve,
            is_own: &is_own,
        };
        let is_code = |(_, section): &(usize, &mut Section)| section.name.is_code();
        let mut code = sections.iter_mut().enumerate().filter(is_code);
        let result = code.try_for_each(|(index, section)| {
            (relocator.make_direct(section, &knowledge)).map_err(|error| (index, error))
        });
        let object = &mut program.files[file].object;
        object.sections = sections;
        result.map_err(|(index, error)| relocation_error(object, index, error))?;
    }
    Ok(())
}
