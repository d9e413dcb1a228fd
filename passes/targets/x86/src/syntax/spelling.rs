//! From a mnemonic and operands to a form: the shortest that fits, after filling in what AT&T's
//! syntax lets the writer leave out.

use callpipe_asm::Value;
use iced_x86::{Code, Mnemonic, OpKind, Register};
use smallvec::SmallVec;

use super::class::{ABSOLUTE, MEMORY};
use super::forms::{Extension, Form, Name, classes_of};
use super::{Address, Instruction, Modifier, Operand};

pub(super) type OperandList = SmallVec<[Operand; 3]>;

/// Why there is no form.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Mismatch {
    Operands,
    /// Several fit, and they cover different amounts of memory.
    Size,
}

pub(super) fn immediate(number: i64) -> Operand {
    Operand::Immediate(Value::constant(number), Modifier::None)
}

/// The first of `forms` that takes the operands. Of several that differ in how much memory they
/// cover, it must be one that `has_right_size`.
#[inline]
fn first_fit(
    forms: impl Iterator<Item = &'static Form>,
    operands: &[Operand],
    has_right_size: impl Fn(&Form) -> bool,
) -> Result<&'static Form, Mismatch> {
    let classes = classes_of(operands);
    let mut fitting = forms.filter(|form| form.takes(classes));
    let first = fitting.next().ok_or(Mismatch::Operands)?;
    if classes.iter().all(|class| class & (MEMORY | ABSOLUTE) == 0) {
        return Ok(better_than(first, operands, fitting).unwrap_or(first));
    } else if has_right_size(first) {
        return Ok(first);
    }
    let mut result = Ok(first);
    for form in fitting.filter(|form| form.memory_bytes != first.memory_bytes) {
        if has_right_size(form) {
            return Ok(form);
        }
        result = Err(Mismatch::Size);
    }
    result
}

/// The two cases in which the registers decide that a later form is the better one.
#[inline]
fn better_than(
    first: &Form,
    operands: &[Operand],
    mut later: impl Iterator<Item = &'static Form>,
) -> Option<&'static Form> {
    use Operand::Register as R;
    let is_high = |register: &Register| {
        (Register::XMM8..=Register::XMM15).contains(register) || *register >= Register::YMM8
    };
    match operands {
        // The short form of this one is `nop`, which does not clear the upper half of `%rax`.
        [R(Register::EAX), _] if first.code == Code::Xchg_r32_EAX && operands[0] == operands[1] => {
            later.next()
        }
        // A move has a form for each direction, and the short VEX prefix extends only one operand.
        [R(source), .., R(destination)]
            if first.extension == Extension::Vex && is_high(source) && !is_high(destination) =>
        {
            later.find(|form| form.length == first.length)
        }
        _ => None,
    }
}

/// The operands with those that were left out, or without those that the form implies.
#[cold]
fn completed(mnemonic: Mnemonic, operands: &[Operand]) -> Option<OperandList> {
    use Mnemonic::*;
    use Operand::{Immediate, Memory, Register as R};
    let (top, second) = (R(Register::ST0), R(Register::ST1));
    let pops = matches!(mnemonic, Faddp | Fmulp | Fsubp | Fsubrp | Fdivp | Fdivrp);
    let compares = matches!(mnemonic, Fcomi | Fcomip | Fucomi | Fucomip);
    let keeps = matches!(mnemonic, Fadd | Fmul | Fsub | Fsubr | Fdiv | Fdivr);
    let implies_top = matches!(mnemonic, Fxch | Fcom | Fcomp | Fucom | Fucomp);
    let list: &[Operand] = match (mnemonic, operands) {
        (Shl | Sal | Shr | Sar | Rol | Ror | Rcl | Rcr, &[value]) => &[immediate(1), value],
        (Shld | Shrd, &[source, value]) => &[R(Register::CL), source, value],
        (Imul, &[factor @ Immediate(..), value]) => &[factor, value, value],
        (Test | Xchg, &[memory @ Memory(_), register]) => &[register, memory],
        (Blendvps | Blendvpd | Pblendvb | Sha256rnds2, [R(Register::XMM0), rest @ ..]) => rest,
        (Fnstsw | Fstsw, []) => &[R(Register::AX)],
        (_, []) if pops => &[top, second],
        (_, &[other]) if pops => &[top, other],
        (_, []) if compares => &[second, top],
        (_, &[other]) if compares || keeps => &[other, top],
        (_, []) if implies_top => &[second],
        (_, &[other, R(Register::ST0)]) if implies_top => &[other],
        (Fxch, &[R(Register::ST0), other]) => &[other],
        // String instructions have no choice of operands, but clang writes them out.
        _ if (Form::of(mnemonic).iter()).any(|form| are_implied(form, operands)) => &[],
        _ => return None,
    };
    Some(list.into())
}

/// Whether the operands are just those that a string instruction implies. The accumulator is optional.
fn are_implied(form: &Form, operands: &[Operand]) -> bool {
    use Register::{DS, ES, RDI, RSI};
    let is_plain = |address: &Address, segment, base| {
        [Register::None, segment].contains(&address.segment)
            && (address.base, address.index) == (base, Register::None)
            && address.displacement == Value::default()
    };
    let is_same = |(implied, operand): (&(OpKind, Register), &Operand)| match (implied.0, operand) {
        (OpKind::Register, Operand::Register(register)) => *register == implied.1,
        (OpKind::MemorySegRSI, Operand::Memory(address)) => is_plain(address, DS, RSI),
        (OpKind::MemoryESRDI, Operand::Memory(address)) => is_plain(address, ES, RDI),
        _ => false,
    };
    let mut implied = Vec::from_iter(form.template[..2].iter().rev());
    implied.retain(|(kind, _)| operands.len() > 1 || *kind != OpKind::Register);
    form.is_string()
        && implied.len() == operands.len()
        && implied.into_iter().zip(operands).all(is_same)
}

/// `xchg` has a short form for the accumulator on either side.
fn with_accumulator_first(operands: &mut [Operand]) {
    use Register::{AX, EAX, RAX};
    if let [Operand::Register(_), Operand::Register(AX | EAX | RAX)] = operands {
        operands.swap(0, 1);
    }
}

/// The form that a written mnemonic means. The operands become those that the form takes.
pub(super) fn of_name(
    name: &'static Name,
    operands: &mut OperandList,
) -> Result<&'static Form, Mismatch> {
    let is_own_name = |form: &Form| std::ptr::eq(form.name(), name);
    if name.forms().all(|form| form.mnemonic == Mnemonic::Xchg) {
        with_accumulator_first(operands);
    }
    let form = match first_fit(name.forms(), operands, is_own_name) {
        Err(Mismatch::Operands) => {
            let list = (name.forms()).find_map(|form| completed(form.mnemonic, operands));
            *operands = list.ok_or(Mismatch::Operands)?;
            first_fit(name.forms(), operands, is_own_name)?
        }
        found => found?,
    };
    // Only its suffix tells the size of a string instruction.
    let is_another = |other: &Form| other.is_string() && other.mnemonic != form.mnemonic;
    match operands.is_empty() && name.forms().any(is_another) {
        true => Err(Mismatch::Size),
        false => Ok(form),
    }
}

/// The form of a compiled instruction, with its operands if they are not those that it was given.
#[inline]
pub(super) fn of_instruction(
    instruction: &Instruction,
) -> Result<(&'static Form, Option<OperandList>), Mismatch> {
    let fit = |operands: &[Operand]| {
        first_fit(Form::of(instruction.mnemonic).iter(), operands, |form| {
            form.memory_bytes == instruction.memory_bytes
        })
    };
    match fit(instruction.operands) {
        Err(Mismatch::Operands) => {
            let list = completed(instruction.mnemonic, instruction.operands);
            let list = list.ok_or(Mismatch::Operands)?;
            Ok((fit(&list)?, Some(list)))
        }
        found => Ok((found?, None)),
    }
}
