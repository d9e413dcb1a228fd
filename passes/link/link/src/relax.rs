//! Linker relaxation: deletes the bytes that turn out not to be needed.
//!
//! The assembler had to assume that every symbol is far away. With addresses known, the target
//! rewrites what is near, and this module closes the gaps. Code only shrinks, so what was near
//! before is near afterwards, and one round is enough to be right.

use callpipe_core::Result;
use rayon::prelude::*;

use crate::Relocator;
use crate::place::Image;
use crate::program::{Edit, Gaps, Program};
use crate::write::relocation_error;

/// Gives the number of bytes that are saved, and every section of code in its relaxed form.
pub(crate) fn relax(
    program: &Program,
    image: &Image,
    relocator: &dyn Relocator,
    may_shorten: bool,
) -> Result<(u64, Vec<Edit>)> {
    if !image.conventions.shrinks_code {
        return Ok((0, Vec::new()));
    }
    let by_file: Vec<_> = (0..program.files.len())
        .into_par_iter()
        .map(|file| relax_file(program, file, image, relocator, may_shorten))
        .collect();
    let (mut all_saved, mut all_edits) = (0, Vec::new());
    for result in by_file {
        let (saved, edits) = result?;
        all_saved += saved;
        all_edits.extend(edits);
    }
    Ok((all_saved, all_edits))
}

fn relax_file(
    program: &Program,
    file: usize,
    image: &Image,
    relocator: &dyn Relocator,
    may_shorten: bool,
) -> Result<(u64, Vec<Edit>)> {
    // Trimming padding needs no symbol's address.
    let symbols = match may_shorten {
        true => image.locate_symbols(program, file),
        false => Vec::new(),
    };
    let object = &program.files[file].object;
    let (mut saved, mut edits) = (0, Vec::new());
    for (index, section) in object.sections.iter().enumerate() {
        if let Some(placement) = image.placements[file][index]
            && section.name.is_code()
            && section.name.is_allocated()
        {
            let mut section = section.clone();
            let addresses = image.addresses(placement, object.machine, &symbols, &|_, _| None);
            let deletions = (relocator.relax(&mut section, &addresses, may_shorten))
                .map_err(|error| relocation_error(object, &section, error))?;
            let mut gaps = Gaps::new(deletions);
            if !gaps.is_empty() {
                saved += gaps.close(&mut section);
            }
            edits.push(Edit::Rewrite((file, index), section, gaps));
        }
    }
    Ok((saved, edits))
}
