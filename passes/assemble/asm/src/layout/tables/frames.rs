//! `.eh_frame` and `.debug_frame`: how to find the caller's registers at each instruction (DWARF 5,
//! section 6.4, and the Linux Standard Base's "Exception Frames").
//!
//! Each function gets a *frame description entry*: its addresses, and a program that changes the
//! rules as it walks along the code. What functions share is in a *common information entry*. The
//! two sections differ only in how entries refer to each other and to the code.

use callpipe_core::{Error, Origin, Result};
use gimli::constants::*;
use rustc_hash::FxHashMap;

use super::{Length, Mark, Writer};
use crate::layout::{Folding, Term};
use crate::{Operation, SectionName, Unwind, Value};

/// How `.eh_frame` refers to code: by a signed 32-bit distance.
const RELATIVE: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;

/// The numbers below this fit in the low bits of an opcode.
const SHORT: u8 = 64;

/// An address, with the `DW_EH_PE_*` code for how it is stored.
type Pointer = (u8, Term);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Common {
    is_simple: bool,
    is_signal_frame: bool,
    return_column: u16,
    personality: Option<Pointer>,
    handler_data_encoding: Option<u8>,
}

struct Procedure {
    origin: Origin,
    start: u32,
    end: u32,
    common: Common,
    handler_data: Option<Pointer>,
    rules: Vec<(Mark, Unwind)>,
}

pub(super) fn write(marks: &[Mark], out: &mut Writer) -> Result<()> {
    let (mut procedures, mut open) = (Vec::new(), FxHashMap::<usize, Procedure>::default());
    let mut tables = None;
    for &mark in marks {
        let Operation::Unwind(unwind) = mark.statement.operation else {
            continue;
        };
        let (origin, section) = (mark.statement.origin, out.section_of(mark.label));
        match (unwind, open.get_mut(&section)) {
            (
                Unwind::Sections {
                    eh_frame,
                    debug_frame,
                },
                _,
            ) => {
                let (eh, debug) = tables.unwrap_or_default();
                tables = Some((eh | eh_frame, debug | debug_frame));
            }
            (Unwind::Start { .. }, Some(earlier)) => return Err(unclosed(earlier)),
            (Unwind::Start { is_simple }, None) => {
                open.insert(section, Procedure::new(mark, is_simple, out));
            }
            (_, None) => {
                return Err(Error::at(
                    origin,
                    "no `.cfi_startproc` is open in this section",
                ));
            }
            (Unwind::End, Some(procedure)) => {
                procedure.end = mark.label;
                procedures.extend(open.remove(&section));
            }
            (_, Some(procedure)) => {
                (procedure.take(mark, unwind, out)).map_err(|message| Error::at(origin, message))?
            }
        }
    }
    if let Some(procedure) = open.values().min_by_key(|procedure| procedure.start) {
        return Err(unclosed(procedure));
    }
    let (eh_frame, debug_frame) = tables.unwrap_or((true, false));
    for (is_wanted, is_loaded) in [(eh_frame, true), (debug_frame, false)] {
        if is_wanted && !procedures.is_empty() {
            Table { out, is_loaded }.write(&procedures)?;
        }
    }
    Ok(())
}

fn unclosed(procedure: &Procedure) -> Error {
    Error::at(
        procedure.origin,
        "this `.cfi_startproc` has no `.cfi_endproc`",
    )
}

/// The size of an address in this encoding, if the encoding is supported.
fn pointer_size(encoding: u8, address_size: u8) -> Option<u8> {
    match DwEhPe(encoding & !DW_EH_PE_indirect.0) {
        gimli::DW_EH_PE_absptr => Some(address_size),
        gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 | DwEhPe(RELATIVE) => Some(4),
        gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => Some(8),
        _ => None,
    }
}

impl Procedure {
    fn new(start: Mark, is_simple: bool, out: &Writer) -> Procedure {
        Procedure {
            origin: start.statement.origin,
            start: start.label,
            end: start.label,
            common: Common {
                is_simple,
                is_signal_frame: false,
                return_column: out.instruction_set.frame_conventions().return_column,
                personality: None,
                handler_data_encoding: None,
            },
            handler_data: None,
            rules: Vec::new(),
        }
    }

    fn take(&mut self, mark: Mark, unwind: Unwind, out: &Writer) -> Result<(), &'static str> {
        let pointer = |encoding: u8, value: Value| {
            if encoding == DW_EH_PE_omit.0 {
                return Ok(None);
            }
            pointer_size(encoding, out.address_size).ok_or("this encoding is not supported")?;
            let part = &out.layout.parts[mark.part];
            let term = out.layout.symbols.evaluate(value, part, Folding::Safe);
            term.map(|term| Some((encoding, term)))
        };
        match unwind {
            Unwind::SignalFrame => self.common.is_signal_frame = true,
            Unwind::ReturnColumn(register) => self.common.return_column = register,
            Unwind::Personality(encoding, value) => {
                self.common.personality = pointer(encoding, value)?
            }
            Unwind::HandlerData(encoding, value) => {
                self.handler_data = pointer(encoding, value)?;
                self.common.handler_data_encoding = self.handler_data.map(|pointer| pointer.0);
            }
            _ => self.rules.push((mark, unwind)),
        }
        Ok(())
    }
}

/// The offset of the canonical frame address from its register, which some directives refer to.
#[derive(Clone, Default)]
struct CfaOffset {
    current: i64,
    remembered: Vec<i64>,
}

struct Table<'a, 'b> {
    out: &'a mut Writer<'b>,
    /// Whether it is `.eh_frame`.
    is_loaded: bool,
}

impl Table<'_, '_> {
    fn write(&mut self, procedures: &[Procedure]) -> Result<()> {
        let section = match self.is_loaded {
            true => SectionName::for_data(".eh_frame", false),
            false => SectionName::standard(".debug_frame"),
        };
        self.out.enter(section, self.out.address_size.into());
        let mut written = FxHashMap::default();
        for procedure in procedures {
            self.out.origin = procedure.origin;
            let (common, cfa) = (written.entry(procedure.common))
                .or_insert_with(|| self.common_entry(procedure.common));
            self.description_entry(procedure, *common, cfa.clone())?;
        }
        Ok(())
    }

    fn pointer(&mut self, (encoding, term): Pointer) {
        let is_relative = encoding & DW_EH_PE_pcrel.0 != 0;
        self.out.term(self.size_of(encoding), term, is_relative);
    }

    fn size_of(&self, encoding: u8) -> u8 {
        pointer_size(encoding, self.out.address_size).expect("the encoding has been checked")
    }

    /// Returns its label, and the offset that its rules leave.
    fn common_entry(&mut self, common: Common) -> (u32, CfaOffset) {
        let conventions = self.out.instruction_set.frame_conventions();
        let (label, length) = (self.out.here(), self.out.open_length());
        // Version 3 differs from version 1 in having room for a larger return column.
        let version = if common.return_column < 128 { 1 } else { 3 };
        let identifier = if self.is_loaded { 0 } else { 0xff };
        self.out
            .bytes(&[identifier, identifier, identifier, identifier, version]);
        let letters = [
            (b'z', self.is_loaded),
            (b'P', self.is_loaded && common.personality.is_some()),
            (
                b'L',
                self.is_loaded && common.handler_data_encoding.is_some(),
            ),
            (b'R', self.is_loaded),
            (b'S', common.is_signal_frame),
        ];
        let letters = letters
            .iter()
            .filter(|letter| letter.1)
            .map(|letter| letter.0);
        self.out.string(&Vec::from_iter(letters));
        // Distances in the code count bytes.
        self.out.unsigned(1u8);
        self.out.signed(conventions.slot_step);
        self.out.unsigned(common.return_column);
        if self.is_loaded {
            let personality = (common.personality).map_or(0, |pointer| 1 + self.size_of(pointer.0));
            let rest = Vec::from_iter(common.handler_data_encoding.into_iter().chain([RELATIVE]));
            self.out.unsigned(personality + rest.len() as u8);
            if let Some(pointer) = common.personality {
                self.out.bytes(&[pointer.0]);
                self.pointer(pointer);
            }
            self.out.bytes(&rest);
        }
        let mut cfa = CfaOffset::default();
        for &rule in conventions.at_entry.iter().filter(|_| !common.is_simple) {
            (self.rule(rule, &mut cfa)).expect("the target's own rules are right");
        }
        self.close_entry(length);
        (label, cfa)
    }

    fn description_entry(
        &mut self,
        procedure: &Procedure,
        common: u32,
        mut cfa: CfaOffset,
    ) -> Result<()> {
        let (length, size) = (self.out.open_length(), self.out.address_size);
        if self.is_loaded {
            let here = self.out.here();
            self.out.distance(4, common, here);
            self.pointer((RELATIVE, Term::of(procedure.start)));
            self.out.distance(4, procedure.start, procedure.end);
            let data = procedure.handler_data;
            self.out
                .unsigned(data.map_or(0, |pointer| self.size_of(pointer.0)));
            data.into_iter().for_each(|pointer| self.pointer(pointer));
        } else {
            self.out.address(4, common);
            self.out.address(size, procedure.start);
            self.out.distance(size, procedure.start, procedure.end);
        }
        let mut address = procedure.start;
        for &(mark, rule) in &procedure.rules {
            self.advance(std::mem::replace(&mut address, mark.label), mark.label);
            if let Unwind::Escape(span) = rule {
                let bytes = span.of(&self.out.layout.parts[mark.part].bytes).to_vec();
                self.out.bytes(&bytes);
                continue;
            }
            (self.rule(rule, &mut cfa))
                .map_err(|message| Error::at(mark.statement.origin, message))?;
        }
        self.close_entry(length);
        Ok(())
    }

    fn close_entry(&mut self, length: Length) {
        while !self
            .out
            .offset()
            .is_multiple_of(self.out.address_size.into())
        {
            self.out.bytes(&[DW_CFA_nop.0]);
        }
        self.out.close_length(length);
    }

    fn advance(&mut self, from: u32, to: u32) {
        let is_final = self.out.final_distance(from, to).is_some();
        let (opcode, size) = match self.out.greatest_distance(from, to) {
            0 => return,
            bytes if is_final && bytes < SHORT.into() => {
                return self.out.bytes(&[DW_CFA_advance_loc.0 | bytes as u8]);
            }
            1..=0xff => (DW_CFA_advance_loc1, 1),
            0x100..=0xffff => (DW_CFA_advance_loc2, 2),
            _ => (DW_CFA_advance_loc4, 4),
        };
        self.out.bytes(&[opcode.0]);
        self.out.distance(size, from, to);
    }

    fn instruction(&mut self, opcode: DwCfa, registers: &[u16]) {
        self.out.bytes(&[opcode.0]);
        registers
            .iter()
            .for_each(|&number| self.out.unsigned(number));
    }

    /// An offset as the table counts it: in steps.
    fn in_steps(&self, offset: i64) -> Result<i64, String> {
        let step = self
            .out
            .instruction_set
            .frame_conventions()
            .slot_step
            .into();
        match offset % step {
            0 => Ok(offset / step),
            _ => Err(format!(
                "this offset is not a multiple of {}",
                i64::abs(step)
            )),
        }
    }

    /// `opcodes` are the one for an offset in bytes and the one for a signed number of steps.
    fn define_cfa(
        &mut self,
        opcodes: [DwCfa; 2],
        registers: &[u16],
        offset: i64,
    ) -> Result<(), String> {
        self.instruction(opcodes[usize::from(offset < 0)], registers);
        match u64::try_from(offset) {
            Ok(bytes) => self.out.unsigned(bytes),
            Err(_) => self.out.signed(self.in_steps(offset)?),
        }
        Ok(())
    }

    fn save(&mut self, register: u16, offset: i64) -> Result<(), String> {
        let steps = self.in_steps(offset)?;
        if register < SHORT.into() && steps >= 0 {
            self.out.bytes(&[DW_CFA_offset.0 | register as u8]);
            self.out.unsigned(steps as u64);
        } else {
            self.instruction(DW_CFA_offset_extended_sf, &[register]);
            self.out.signed(steps);
        }
        Ok(())
    }

    fn rule(&mut self, rule: Unwind, cfa: &mut CfaOffset) -> Result<(), String> {
        const OFFSET_ONLY: [DwCfa; 2] = [DW_CFA_def_cfa_offset, DW_CFA_def_cfa_offset_sf];
        match rule {
            Unwind::Cfa(register, offset) => {
                cfa.current = offset.into();
                self.define_cfa(
                    [DW_CFA_def_cfa, DW_CFA_def_cfa_sf],
                    &[register],
                    cfa.current,
                )?;
            }
            Unwind::CfaOffset(offset) => {
                cfa.current = offset.into();
                self.define_cfa(OFFSET_ONLY, &[], cfa.current)?;
            }
            Unwind::AdjustCfaOffset(change) => {
                cfa.current += i64::from(change);
                self.define_cfa(OFFSET_ONLY, &[], cfa.current)?;
            }
            Unwind::CfaRegister(register) => self.instruction(DW_CFA_def_cfa_register, &[register]),
            Unwind::Saved(register, offset) => self.save(register, offset.into())?,
            Unwind::SavedRelative(register, offset) => {
                self.save(register, i64::from(offset) - cfa.current)?
            }
            Unwind::ValueAt(register, offset) => {
                self.instruction(DW_CFA_val_offset_sf, &[register]);
                self.out.signed(self.in_steps(offset.into())?);
            }
            Unwind::InRegister(register, other) => {
                self.instruction(DW_CFA_register, &[register, other])
            }
            Unwind::Restored(register) if register < SHORT.into() => {
                self.out.bytes(&[DW_CFA_restore.0 | register as u8])
            }
            Unwind::Restored(register) => self.instruction(DW_CFA_restore_extended, &[register]),
            Unwind::Undefined(register) => self.instruction(DW_CFA_undefined, &[register]),
            Unwind::Unchanged(register) => self.instruction(DW_CFA_same_value, &[register]),
            Unwind::Remember => {
                cfa.remembered.push(cfa.current);
                self.instruction(DW_CFA_remember_state, &[]);
            }
            Unwind::Recall => {
                cfa.current =
                    (cfa.remembered.pop()).ok_or("no `.cfi_remember_state` comes before this")?;
                self.instruction(DW_CFA_restore_state, &[]);
            }
            _ => unreachable!("the other directives change no rule"),
        }
        Ok(())
    }
}
