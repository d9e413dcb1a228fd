//! Chooses where each operand of an `asm` statement goes.
//!
//! An operand that may be in any register is usually left to the allocator. But that keeps inputs
//! apart from outputs, and can count only on the caller-saved registers. Where those might not do,
//! every operand gets its register here, from all that there are.

use callpipe_core::{Error, Result};
use callpipe_ir::{AsmOperand, AsmType, Constant, InlineAsm, Value};

use super::{Constraints, unsupported};
use crate::{Class, Immediate, Register, RegisterSet};

/// Where an operand goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// In any register of this class.
    Any(Class),
    /// In this real register.
    Fixed(Register),
    /// In one of these real registers.
    OneOf(RegisterSet),
    /// In two real registers, the low word first.
    Pair(Register, Register),
    /// Into the text, as a number or a symbol.
    Constant(Immediate),
    /// It stays in memory, at any base plus a displacement. That base may need a real register.
    Memory(Option<Register>, Immediate, Option<Register>),
    /// Where the output of this number is.
    Tied(usize),
    /// In the frame, since no register is left and the constraint allows memory.
    Frame,
    /// In a scratch register, which the allocator needs until the statement starts.
    Reserved(Register),
    /// So deep in a stack of registers that the allocator does not know, or else anywhere in it.
    Stack(Option<u8>),
}

impl Place {
    /// Whether the value goes through a slot, from and to which the target's own text moves it.
    pub fn is_staged(self) -> bool {
        matches!(self, Self::Frame | Self::Reserved(_) | Self::Stack(_))
    }

    fn real_registers(self) -> impl Iterator<Item = Register> {
        let registers = match self {
            Self::Fixed(only) | Self::Reserved(only) => [Some(only), None],
            Self::Pair(low, high) => [Some(low), Some(high)],
            _ => [None; 2],
        };
        registers.into_iter().flatten()
    }
}

pub(super) fn named_register<'a>(selector: &impl Constraints<'a>, name: &str) -> Result<Register> {
    (selector.register_named(name))
        .ok_or_else(|| Error::at(selector.origin, format!("`{name}` is not a register")))
}

/// When an operand needs its register: as the statement starts, and as it ends.
type Span = [bool; 2];

/// The real registers that are taken at each of those times.
struct Taken([RegisterSet; 2]);

impl Taken {
    fn take(&mut self, register: Register, span: Span) {
        for time in (0..2).filter(|&time| span[time]) {
            self.0[time].insert(register);
        }
    }

    fn is_free(&self, register: Register, span: Span) -> bool {
        (0..2).all(|time| !span[time] || !self.0[time].contains(register))
    }

    /// Takes one of `choices`, if possible one that no other operand has at all.
    fn take_one(&mut self, choices: &[Register], span: Span) -> Option<Register> {
        let first = |span| choices.iter().copied().find(|&it| self.is_free(it, span));
        let register = first([true; 2]).or_else(|| first(span))?;
        self.take(register, span);
        Some(register)
    }
}

pub(super) fn choose<'a, S: Constraints<'a>>(
    selector: &mut S,
    asm: &InlineAsm,
    args: &[Value],
    clobbers: RegisterSet,
) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for (operand, &value) in asm.operands.iter().zip(args) {
        let place = first_choice(selector, operand, value)?;
        if let Place::Tied(output) = place
            && !(places.get(output)).is_some_and(|place| {
                asm.operands[output].is_output() && !matches!(place, Place::Memory(..))
            })
        {
            return Err(unsupported(selector, operand));
        }
        places.push(place);
    }
    let is_tied = |number| places.contains(&Place::Tied(number));
    let span = |(number, operand): (usize, &AsmOperand)| match operand.is_output() {
        true if !operand.is_memory() => {
            let is_early = operand.constraint.contains('&');
            [operand.is_input() || is_early || is_tied(number), true]
        }
        _ => [true, false],
    };
    let spans = Vec::from_iter(asm.operands.iter().enumerate().map(span));
    let may_be_memory = |(number, operand): (usize, &AsmOperand)| {
        S::STAGES && operand.allows_memory() && !operand.is_memory() && !is_tied(number)
    };
    let may_be_memory = Vec::from_iter(asm.operands.iter().enumerate().map(may_be_memory));
    let mut taken = Taken([clobbers; 2]);
    for (place, &span) in places.iter().zip(&spans) {
        for register in place.real_registers() {
            taken.take(register, span);
        }
    }

    // Those with the fewest choices come first.
    let mut order = Vec::from_iter(0..places.len());
    order.sort_by_key(|&number| {
        let rank = match places[number] {
            Place::OneOf(_) => 0,
            Place::Memory(..) => 1,
            _ => 2,
        };
        (may_be_memory[number], rank, spans[number] != [true; 2])
    });
    let is_tight = [Class::Int, Class::Float].map(|class| {
        let caller_saved = selector.registers.caller_saved.iter();
        let free = caller_saved.filter(|&&it| it.class() == class && taken.is_free(it, [true; 2]));
        // The move that ties an input to its output copies no more than 16 bytes.
        let is_wide = class == Class::Float && asm.operands.iter().any(|it| it.ty.bytes() > 16);
        is_wide || demand(&places, &spans, class) > free.count()
    });
    for number in order {
        let (place, span) = (places[number], spans[number]);
        let chosen = match place {
            Place::OneOf(choices) => {
                (taken.take_one(&Vec::from_iter(choices.iter()), span)).map(Place::Fixed)
            }
            Place::Memory(Some(base), displacement, _) if is_tight[Class::Int as usize] => {
                let shared = places.iter().find_map(|&other| match other {
                    Place::Memory(Some(same), _, fixed) if same == base => fixed,
                    _ => None,
                });
                let frame_pointer = [selector.registers.frame_pointer];
                let register = shared
                    .or_else(|| taken.take_one(&ordinary(selector, Class::Int), span))
                    .or_else(|| taken.take_one(&frame_pointer, span));
                register.map(|fixed| Place::Memory(Some(base), displacement, Some(fixed)))
            }
            Place::Any(class) if is_tight[class as usize] => {
                match taken.take_one(&ordinary(selector, class), span) {
                    None if !may_be_memory[number] => {
                        last_resort(selector, &mut taken, class, span)
                    }
                    found => found.map(Place::Fixed),
                }
            }
            _ => continue,
        };
        places[number] =
            (chosen.or(may_be_memory[number].then_some(Place::Frame))).ok_or_else(|| {
                let constraint = &asm.operands[number].constraint;
                let message =
                    format!("no register is left for the `asm` constraint `{constraint}`");
                Error::at(selector.origin, message)
            })?;
    }
    Ok(places)
}

/// The most registers of `class` that an allocator could need for the operands.
fn demand(places: &[Place], spans: &[Span], class: Class) -> usize {
    let each = places.iter().zip(spans).map(|(&place, &span)| match place {
        Place::Any(own) if own == class => 1 + usize::from(span == [true; 2]),
        Place::OneOf(_) | Place::Memory(Some(_), ..) => usize::from(class == Class::Int),
        _ => 0,
    });
    each.sum()
}

/// The registers that any function can give to an operand.
fn ordinary<'a>(selector: &impl Constraints<'a>, class: Class) -> Vec<Register> {
    let file = selector.registers;
    let all = file.caller_saved.iter().chain(&file.callee_saved).copied();
    Vec::from_iter(all.filter(|&it| it.class() == class && it != file.frame_pointer))
}

/// A scratch register, or else the frame pointer, which `frame` refuses if it needs that itself.
fn last_resort<'a, S: Constraints<'a>>(
    selector: &S,
    taken: &mut Taken,
    class: Class,
    span: Span,
) -> Option<Place> {
    let file = selector.registers;
    if S::STAGES
        && let Some(scratch) = taken.take_one(&file.scratch[class as usize], span)
    {
        return Some(Place::Reserved(scratch));
    }
    let frame_pointer = (class == Class::Int).then_some(file.frame_pointer);
    (taken.take_one(frame_pointer.as_slice(), span)).map(Place::Fixed)
}

/// Where the constraint puts an operand if there are enough registers.
fn first_choice<'a, S: Constraints<'a>>(
    selector: &mut S,
    operand: &AsmOperand,
    value: Value,
) -> Result<Place> {
    let letters = operand.letters();
    if operand.is_memory() {
        let (base, displacement) = selector.memory_at(value);
        let base = base.map(|base| selector.allocatable(base));
        return Ok(Place::Memory(base, displacement, None));
    } else if operand.is_goto() {
        return Ok(Place::Any(Class::Int));
    } else if let Some(names) = letters.strip_prefix('{') {
        return named_place(selector, operand, names.trim_end_matches('}'));
    } else if !operand.is_by_address()
        && let Some(constant) = constant(selector, letters, value)
    {
        return Ok(Place::Constant(constant));
    } else if let Ok(output) = letters.trim_matches(char::is_alphabetic).parse() {
        return Ok(Place::Tied(output));
    }
    let fits_a_word = matches!(operand.ty, AsmType::Scalar(ty)
        if ty.bytes() <= selector.registers.bytes[Class::Int as usize]);
    match selector.constraint(letters, operand.ty) {
        Some(place) => Ok(place),
        None if fits_a_word && letters.contains(['r', 'g', 'X', 'p']) => Ok(Place::Any(Class::Int)),
        None if S::STAGES && operand.allows_memory() => Ok(Place::Frame),
        None => Err(unsupported(selector, operand)),
    }
}

/// The place of `{rax}`, or of the pair `{rdx:rax}`.
fn named_place<'a, S: Constraints<'a>>(
    selector: &S,
    operand: &AsmOperand,
    names: &str,
) -> Result<Place> {
    let file = selector.registers;
    if let Some((high, low)) = names.split_once(':') {
        let [low, high] = [
            named_register(selector, low)?,
            named_register(selector, high)?,
        ];
        return Ok(match operand.ty.bytes() > file.bytes[Class::Int as usize] {
            true => Place::Pair(low, high),
            false => Place::OneOf([low, high].into_iter().collect()),
        });
    }
    let register = named_register(selector, names)?;
    let is_allocatable =
        file.caller_saved.contains(&register) || file.callee_saved.contains(&register);
    if let AsmType::Vector(_) = operand.ty
        && selector.constraint("x", operand.ty) != Some(Place::Any(register.class()))
    {
        Err(unsupported(selector, operand))
    } else if S::STAGES && file.scratch[register.class() as usize].contains(&register) {
        Ok(Place::Reserved(register))
    } else if is_allocatable || register.class() == Class::Float {
        Ok(Place::Fixed(register))
    } else {
        let message = format!("an `asm` operand cannot be in the reserved register `{names}`");
        Err(Error::at(selector.origin, message))
    }
}

/// `value` as a constant, if one of the constraint's letters accepts it so.
fn constant<'a>(selector: &impl Constraints<'a>, letters: &str, value: Value) -> Option<Immediate> {
    let ir = selector.ir;
    let (constant, general) = match ir.as_constant(value)? {
        _ if ir.type_of(value).is_float() => return None,
        Constant::Symbol(name, offset) => (Immediate::Symbol(name, offset), ['i', 's', 'X']),
        _ => (selector.number(value)?.into(), ['i', 'n', 'X']),
    };
    let accepts = |letter| general.contains(&letter) || selector.accepts(letter, constant);
    letters.chars().any(accepts).then_some(constant)
}
