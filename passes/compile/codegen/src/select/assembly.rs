//! The operands of `asm` statements.

use callpipe_core::{Error, Result};
use callpipe_ir::{self as ir, AsmOperand, Constant, Detail, MemoryType, Type, Value};

use super::{Parts, Selection, Selector, Values};
use crate::{
    Class, Immediate, InlineAssembly, Instruction, Kind, Operand, Register, RegisterSet,
    Replacement, Role,
};

/// Where the letters of a constraint put an operand.
#[derive(Clone, Copy)]
pub enum Constraint {
    /// In any register of this class.
    Any(Class),
    /// In this real register.
    Fixed(Register),
    /// In one of these real registers, which no other operand has.
    OneOf(RegisterSet),
}

/// Reads the constraints of `asm` operands. The target says what its own letters and names mean.
pub trait Constraints<'a>: Selector<'a> {
    /// The real register of this name.
    fn register_named(&self, name: &str) -> Option<Register>;

    /// Whether a clobber names something that compiled code keeps nothing in.
    fn is_harmless_clobber(&self, _name: &str) -> bool {
        false
    }

    /// Where one of the target's own `letters` puts a value of `ty`, if any of them does.
    fn constraint(&self, letters: &str, ty: Type) -> Option<Constraint>;

    /// Whether one of the target's own letters accepts a number or a symbol.
    fn accepts(&self, letter: char, constant: Immediate) -> bool;

    /// Emits a load from the address that a value of the IR is.
    fn load_from(&mut self, ty: MemoryType, address: Value) -> Parts;

    /// Emits a store to such an address.
    fn store_to(&mut self, ty: MemoryType, address: Value, register: Register);

    /// The integer registers with the bits of a value of `ty`.
    fn words_of(&mut self, ty: Type, parts: Parts) -> Parts;

    /// Emits an `asm` statement, and the stores of its outputs.
    fn inline_assembly(&mut self, instruction: &ir::Instruction) -> Result<()> {
        let Detail::Asm(asm) = &instruction.detail else {
            unreachable!("the verifier has seen the detail")
        };
        let clobbers: RegisterSet = (asm.clobbers.iter())
            .filter(|name| !self.is_harmless_clobber(name))
            .map(|name| named_register(self, name))
            .collect::<Result<_>>()?;
        let mut statement = Statement {
            instruction: Instruction::new(Kind::Assembly, 0, &[])
                .with(Immediate::Assembly(self.out.assembly.len() as u32)),
            assembly: InlineAssembly {
                template: asm.template.clone(),
                replacements: Vec::new(),
                ties: Vec::new(),
                clobbers,
            },
            taken: clobbers,
        };
        for operand in asm.operands.iter().filter(|operand| !operand.is_memory()) {
            if let Ok(Constraint::Fixed(register)) = constraint(self, operand) {
                statement.taken.insert(register);
            }
        }
        let operands = || asm.operands.iter().zip(&instruction.args);
        for (operand, &value) in operands() {
            let replacement = statement.add_operand(self, operand, value)?;
            statement.assembly.replacements.push(replacement);
        }
        statement.refuse_shared_registers(self)?;
        self.push(statement.instruction.clone());
        for ((operand, &address), replacement) in operands().zip(&statement.assembly.replacements) {
            if let (true, &Replacement::Register(index, _)) = (operand.is_output(), replacement) {
                let register = statement.instruction.register(index);
                let ty = match register.class() {
                    Class::Float => operand.ty,
                    Class::Int => MemoryType::int(operand.ty.bytes(), false),
                };
                self.store_to(ty, address, register);
            }
        }
        self.out.assembly.push(statement.assembly);
        Ok(())
    }
}

struct Statement {
    instruction: Instruction,
    assembly: InlineAssembly,
    /// The real registers that are clobbered or belong to some operand.
    taken: RegisterSet,
}

fn named_register<'a>(selector: &impl Constraints<'a>, name: &str) -> Result<Register> {
    (selector.register_named(name))
        .ok_or_else(|| Error::at(selector.origin, format!("`{name}` is not a register")))
}

fn unsupported(selection: &Selection, operand: &AsmOperand) -> Error {
    let message = format!(
        "the `asm` constraint `{}` is not supported for this operand",
        operand.constraint
    );
    Error::at(selection.origin, message)
}

impl Statement {
    fn add_operand<'a>(
        &mut self,
        selector: &mut impl Constraints<'a>,
        operand: &AsmOperand,
        value: Value,
    ) -> Result<Replacement> {
        let (letters, index) = (operand.letters(), self.instruction.operands.len());
        let in_register = |index| Replacement::Register(index, operand.ty.bytes());
        if operand.is_memory() {
            let address = selector.register(value);
            self.instruction.operands.push(Operand::read(address));
            return Ok(Replacement::Memory(index));
        }
        if let Some(constant) = constant(selector, letters, value)
            && !operand.is_output()
        {
            return Ok(Replacement::Constant(constant));
        }
        // A number says that this input shares the register of that output.
        let shared = letters.parse().ok();
        if let Some(&Replacement::Register(output, _)) =
            shared.and_then(|number: usize| self.assembly.replacements.get(number))
        {
            let (class, parts) = (
                self.instruction.register(output).class(),
                selector.parts(value),
            );
            self.tie(output, input(selector, operand, class, parts)?);
            return Ok(in_register(output));
        }

        let (class, fixed) = match constraint(selector, operand)? {
            Constraint::Any(class) => (class, None),
            Constraint::Fixed(register) => (register.class(), Some(register)),
            Constraint::OneOf(choices) => {
                let Some(register) = choices.iter().find(|&it| !self.taken.contains(it)) else {
                    let message = format!(
                        "no register is left for the `asm` constraint `{}`",
                        operand.constraint
                    );
                    return Err(Error::at(selector.origin, message));
                };
                self.taken.insert(register);
                (register.class(), Some(register))
            }
        };
        let place = |operand: Operand| fixed.map_or(operand, |fixed| operand.in_register(fixed));
        if !operand.is_output() {
            let parts = selector.parts(value);
            let input = input(selector, operand, class, parts)?;
            self.instruction.operands.push(place(Operand::read(input)));
            return Ok(in_register(index));
        }
        let word_bytes = selector.registers.bytes[Class::Int as usize];
        if class == Class::Int && operand.ty.value_type().bytes() > word_bytes {
            return Err(unsupported(selector, operand));
        }
        let role = fixed.map_or(Role::EarlyDef, |_| Role::Def);
        let output = Operand::new(selector.out.new_register(class), role);
        self.instruction.operands.push(place(output));
        if operand.constraint.starts_with('+') {
            let parts = selector.load_from(operand.ty, value);
            self.tie(index, input(selector, operand, class, parts)?);
        }
        Ok(in_register(index))
    }

    /// Two different inputs cannot be in one register, nor can two outputs.
    fn refuse_shared_registers(&self, selection: &Selection) -> Result<()> {
        let operands = &self.instruction.operands;
        for (index, one) in operands.iter().enumerate() {
            let clashes = |other: &Operand| {
                one.fixed().is_some()
                    && (one.fixed(), one.is_use()) == (other.fixed(), other.is_use())
                    && one.register() != other.register()
            };
            if operands[..index].iter().any(clashes) {
                let message = "two operands of this `asm` need the same register";
                return Err(Error::at(selection.origin, message));
            }
        }
        Ok(())
    }

    fn tie(&mut self, output: usize, input: Register) {
        let operands = &mut self.instruction.operands;
        match operands[output].fixed() {
            Some(fixed) => operands.push(Operand::read(input).in_register(fixed)),
            None => {
                self.assembly.ties.push((output, operands.len()));
                operands.push(Operand::read(input));
            }
        }
    }
}

fn constraint<'a>(selector: &impl Constraints<'a>, operand: &AsmOperand) -> Result<Constraint> {
    let letters = operand.letters();
    let Some(name) = letters.strip_prefix('{') else {
        let general = letters.contains(['r', 'g', 'X', 'p']);
        return (selector.constraint(letters, operand.ty.value_type()))
            .or(general.then_some(Constraint::Any(Class::Int)))
            .ok_or_else(|| unsupported(selector, operand));
    };
    let name = name.trim_end_matches('}');
    let (register, file) = (named_register(selector, name)?, selector.registers);
    let mut allocatable = file.caller_saved.iter().chain(&file.callee_saved);
    if register.class() == Class::Int && !allocatable.any(|&other| other == register) {
        let message = format!("an `asm` operand cannot be in the reserved register `{name}`");
        return Err(Error::at(selector.origin, message));
    }
    Ok(Constraint::Fixed(register))
}

/// The one virtual register of `class` that holds what `parts` do.
fn input<'a>(
    selector: &mut impl Constraints<'a>,
    operand: &AsmOperand,
    class: Class,
    parts: Parts,
) -> Result<Register> {
    let parts = match class {
        Class::Int => selector.words_of(operand.ty.value_type(), parts),
        Class::Float => parts,
    };
    match parts[..] {
        [register] if register.class() == class => Ok(selector.allocatable(register)),
        _ => Err(unsupported(selector, operand)),
    }
}

/// `value` as a constant, if one of the constraint's letters accepts it so.
fn constant<'a>(selector: &impl Constraints<'a>, letters: &str, value: Value) -> Option<Immediate> {
    let ir = selector.ir;
    let (constant, general) = match ir.as_constant(value)? {
        _ if letters.starts_with('{') || ir.type_of(value).is_float() => return None,
        Constant::Symbol(name, offset) => (Immediate::Symbol(name, offset), ['i', 's']),
        _ => (selector.number(value)?.into(), ['i', 'n']),
    };
    let accepts = |letter| general.contains(&letter) || selector.accepts(letter, constant);
    letters.chars().any(accepts).then_some(constant)
}
