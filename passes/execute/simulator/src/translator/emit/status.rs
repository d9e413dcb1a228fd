//! The floating-point flags and rounding mode.
//!
//! Programs use them far more often than they change them: compilers save and restore the flags
//! around every quiet comparison, and C libraries read the rounding mode in every operation on a
//! `long double`. So reading, and writing what is already there, are inline.

use dynasmrt::{DynasmApi, dynasm};

use super::operands::Value;
use super::{Cold, Emitter};
use crate::hart::vector::csr::VLENB;
use crate::hart::{CsrUpdate, Instruction};
use crate::translator::frame::{RAX, RCX, field};

/// The numbers of `fflags` and `frm`.
const FLAGS: u64 = 1;
const ROUNDING: u64 = 2;

impl Emitter<'_> {
    /// Translates a CSR instruction, or returns false having written nothing.
    pub(super) fn access_status(
        &mut self,
        instruction: &Instruction,
        update: CsrUpdate,
        immediate: bool,
    ) -> bool {
        let Instruction {
            rd,
            rs1,
            immediate: number,
            ..
        } = *instruction;
        let (place, mask) = match number {
            FLAGS => (field!(hart.flags), 31),
            ROUNDING => (field!(hart.rounding), 7),
            VLENB if update != CsrUpdate::Write && rs1 == 0 => {
                dynasm!(self.draft.ops; mov eax, [rbp + field!(hart.vlen)]; shr eax, 3);
                self.define(rd, RAX);
                return true;
            }
            _ => return false,
        };
        self.in_rax = None;
        if number == FLAGS {
            dynasm!(self.draft.ops; cmp BYTE [rbp + field!(watch.is_on)], 0; je DWORD 0);
            self.cold.push(Cold::RefreshFlags {
                jump: self.draft.here(),
            });
        }
        dynasm!(self.draft.ops; movzx eax, BYTE [rbp + place]);
        if update == CsrUpdate::Write || rs1 != 0 {
            let operand = if immediate {
                Value::Constant(rs1.into())
            } else {
                self.low_value(rs1)
            };
            self.copy(false, RCX, operand);
            match update {
                CsrUpdate::Write => {}
                CsrUpdate::Set => dynasm!(self.draft.ops; or ecx, eax),
                CsrUpdate::Clear => dynasm!(self.draft.ops; andn ecx, ecx, eax),
            }
            dynasm!(self.draft.ops; and ecx, mask; cmp eax, ecx; jne DWORD 0);
            match number {
                FLAGS => self.cold.push(Cold::ChangeFlags {
                    from_cl: true,
                    jump: self.draft.here(),
                }),
                _ => self.step_and_resume(),
            }
        }
        self.define(rd, RAX);
        true
    }
}
