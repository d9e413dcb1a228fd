//! An instruction in the few bytes that a statement has for it.
//!
//! | Field | Holds |
//! |---|---|
//! | `opcode` | The number of the form |
//! | `registers` | For each operand a register, or that it is memory or a value |
//! | `address` | The base and the index |
//! | `variant` | The scale, the segment and the prefix |
//! | `value`, `modifier` | The one or two values, in the order of the operands |

use callpipe_asm::{Chunk, Instruction as Packed, Value};
use iced_x86::Register;

use super::forms::Form;
use super::{Instruction, Modifier, Operand, Prefix, spelling};

/// No register has these numbers.
const MEMORY: u8 = 0xff;
const VALUE: u8 = 0xfe;

/// Appends an instruction in its shortest form.
///
/// # Panics
/// If x86-64 has no such instruction.
#[inline]
pub fn append(chunk: &mut Chunk, instruction: &Instruction) {
    let (form, completed) = spelling::of_instruction(instruction)
        .unwrap_or_else(|why| panic!("no form fits the {why:?} of {instruction:?}"));
    let operands = completed.as_deref().unwrap_or(instruction.operands);
    let packed = pack(form, instruction.prefix, operands, chunk);
    chunk.instruction(packed);
}

/// The operands must be ones that the form takes.
#[inline]
pub(super) fn pack(form: &Form, prefix: Prefix, operands: &[Operand], chunk: &mut Chunk) -> Packed {
    let mut packed = Packed {
        opcode: form.number(),
        variant: (prefix as u8) << 5,
        ..Packed::default()
    };
    let mut is_first = true;
    for (slot, operand) in packed.registers.iter_mut().zip(operands) {
        let (value, modifier);
        (*slot, value, modifier) = match *operand {
            Operand::Register(register) => {
                *slot = register as u8;
                continue;
            }
            Operand::Immediate(value, modifier) | Operand::Target(value, modifier) => {
                (VALUE, value, modifier)
            }
            Operand::Memory(address) => {
                // The segment registers count from 1, and `Register::None` is 0.
                let segment = (address.segment as u8).saturating_sub(Register::RIP as u8);
                packed.address = [address.base as u8, address.index as u8];
                packed.variant |= segment << 2 | address.scale.trailing_zeros() as u8 & 3;
                (MEMORY, address.displacement, address.modifier)
            }
        };
        if std::mem::take(&mut is_first) {
            (packed.value, packed.modifier) = (value, modifier as u8);
        } else {
            packed.value = chunk.pair(packed.value, value);
            packed.modifier |= (modifier as u8) << 4;
        }
    }
    packed
}

/// An operand of a packed instruction. The number is that of its value, 0 or 1.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Register(Register),
    Memory(usize),
    Value(usize),
}

#[inline]
fn register(number: u8) -> Register {
    Register::try_from(usize::from(number)).unwrap_or_default()
}

/// Reads the fields back.
pub(super) trait Unpack {
    fn form(&self) -> &'static Form;
    fn prefix(&self) -> Prefix;
    fn segment(&self) -> Register;
    fn base(&self) -> Register;
    fn index(&self) -> Register;
    fn scale(&self) -> u8;
    fn modifier(&self, value: usize) -> Modifier;
    fn slots(&self) -> impl Iterator<Item = Slot>;
    /// The displacement, if there is a memory operand. `values` are the halves of the value.
    fn displacement(&self, values: [Value; 2]) -> Option<Value>;
}

impl Unpack for Packed {
    #[inline]
    fn form(&self) -> &'static Form {
        Form::numbered(self.opcode)
    }

    #[inline]
    fn prefix(&self) -> Prefix {
        Prefix::ALL[usize::from(self.variant >> 5)].0
    }

    #[inline]
    fn segment(&self) -> Register {
        match self.variant >> 2 & 7 {
            0 => Register::None,
            number => register(Register::RIP as u8 + number),
        }
    }

    #[inline]
    fn base(&self) -> Register {
        register(self.address[0])
    }

    #[inline]
    fn index(&self) -> Register {
        register(self.address[1])
    }

    #[inline]
    fn scale(&self) -> u8 {
        1 << (self.variant & 3)
    }

    #[inline]
    fn modifier(&self, value: usize) -> Modifier {
        Modifier::ALL[usize::from(self.modifier >> (4 * value) & 15)].0
    }

    #[inline]
    fn slots(&self) -> impl Iterator<Item = Slot> {
        let mut values = 0;
        self.registers.into_iter().map_while(move |slot| {
            values += usize::from(slot >= VALUE);
            match slot {
                0 => None,
                MEMORY => Some(Slot::Memory(values - 1)),
                VALUE => Some(Slot::Value(values - 1)),
                _ => Some(Slot::Register(register(slot))),
            }
        })
    }

    #[inline]
    fn displacement(&self, values: [Value; 2]) -> Option<Value> {
        // Beside memory, an immediate is always the first operand.
        let value = values[usize::from(self.registers[0] == VALUE)];
        self.registers.contains(&MEMORY).then_some(value)
    }
}
