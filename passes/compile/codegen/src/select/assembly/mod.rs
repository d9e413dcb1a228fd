//! The operands of `asm` statements. [`places`] says where each goes, and this gets it there.

mod places;

use callpipe_core::{Error, Result};
use callpipe_ir::{self as ir, AsmOperand, AsmType, Detail, MemoryType, Type, Value};

use super::{Parts, Selection, Selector, Values};
use crate::{
    Class, Immediate, InlineAssembly, Instruction, Kind, Operand, Register, RegisterSet,
    Replacement, Role,
};
pub use places::Place;

/// Reads the constraints of `asm` operands. The target says what its own letters and names mean.
pub trait Constraints<'a>: Selector<'a> {
    /// Whether the target takes operands through the frame, as [`Place::is_staged`] describes.
    const STAGES: bool = false;

    /// The mnemonic of a jump to a label.
    const JUMP: &'static str;

    /// The template that puts `number` into the register of the operand `%operand`.
    fn number_template(operand: usize, number: usize) -> String;

    /// The real register of this name, or of this number in gcc's order.
    fn register_named(&self, name: &str) -> Option<Register>;

    /// Whether a clobber names something that compiled code keeps nothing in.
    fn is_harmless_clobber(&self, _name: &str) -> bool {
        false
    }

    /// Where one of the target's own `letters` puts a value of `ty`, if any of them does.
    fn constraint(&self, letters: &str, ty: AsmType) -> Option<Place>;

    /// Whether one of the target's own letters accepts a number or a symbol.
    fn accepts(&self, letter: char, constant: Immediate) -> bool;

    /// The base and the displacement of the memory at the address that a value of the IR is.
    fn memory_at(&mut self, address: Value) -> (Option<Register>, Immediate) {
        (Some(self.register(address)), Immediate::Number(0))
    }

    /// Emits a load from such an address.
    fn load_from(&mut self, ty: AsmType, address: Value) -> Parts;

    /// Emits a store to such an address.
    fn store_to(&mut self, ty: AsmType, address: Value, parts: &[Register]);

    /// The bits of a value of `ty` in registers of `class`, as far as the target can move them.
    fn moved_to(&mut self, class: Class, ty: Type, parts: Parts) -> Parts;
}

/// An `asm` statement on its way to an instruction.
pub struct Statement<'a> {
    /// What the IR says.
    pub asm: &'a ir::InlineAsm,
    /// The value of each operand.
    pub args: &'a [Value],
    /// Where each operand goes.
    pub places: Vec<Place>,
    /// The instruction so far.
    pub instruction: Instruction,
    /// Its text so far. The target has yet to say what stands for a staged operand.
    pub assembly: InlineAssembly,
    /// The registers of each output, with its number.
    outputs: Vec<(usize, Parts)>,
}

/// The error for an operand that cannot go where its constraint says.
pub fn unsupported(selection: &Selection, operand: &AsmOperand) -> Error {
    let message = format!(
        "the `asm` constraint `{}` is not supported for this operand",
        operand.constraint
    );
    Error::at(selection.origin, message)
}

impl<'a> Statement<'a> {
    /// Emits what gets the inputs into their registers.
    pub fn new<S: Constraints<'a>>(selector: &mut S, source: &'a ir::Instruction) -> Result<Self> {
        let Detail::Asm(asm) = &source.detail else {
            unreachable!("the verifier has seen the detail")
        };
        let clobbers: RegisterSet = (asm.clobbers.iter())
            .filter(|name| !selector.is_harmless_clobber(name))
            .map(|name| places::named_register(selector, name))
            .collect::<Result<_>>()?;
        let mut statement = Self {
            asm,
            args: &source.args,
            places: places::choose(selector, asm, &source.args, clobbers)?,
            instruction: Instruction::new(Kind::Assembly, 0, &[])
                .with(Immediate::Assembly(selector.out.assembly.len() as u32)),
            assembly: InlineAssembly {
                template: asm.template.clone(),
                replacements: Vec::new(),
                ties: Vec::new(),
                clobbers,
            },
            outputs: Vec::new(),
        };
        for number in 0..asm.operands.len() {
            let replacement = statement.add_operand(selector, number)?;
            statement.assembly.replacements.push(replacement);
        }
        statement.refuse_shared_registers(selector)?;
        if let Some(taken) = asm.operands.iter().position(AsmOperand::is_goto) {
            statement.add_landings::<S>(taken);
        }
        Ok(statement)
    }

    /// Emits the statement, and the stores of the outputs that are in registers.
    pub fn finish(self, selector: &mut impl Constraints<'a>) {
        selector.push(self.instruction);
        selector.out.assembly.push(self.assembly);
        for (number, parts) in self.outputs {
            let ty = match (self.asm.operands[number].ty, parts[0].class()) {
                (ty, Class::Int) => MemoryType::int(ty.bytes(), false).into(),
                (ty, Class::Float) => ty,
            };
            selector.store_to(ty, self.args[number], &parts);
        }
    }

    /// The value that an input, or an output with `+`, starts with.
    pub fn start_of(&self, selector: &mut impl Constraints<'a>, number: usize) -> Parts {
        let (operand, value) = (&self.asm.operands[number], self.args[number]);
        match operand.is_by_address() {
            true => selector.load_from(operand.ty, value),
            false => selector.parts(value),
        }
    }

    /// The index of `operand` in the instruction, to which it is added unless it is there.
    pub fn index_of(&mut self, operand: Operand) -> usize {
        let operands = &mut self.instruction.operands;
        (operands.iter().position(|&own| own == operand)).unwrap_or_else(|| {
            operands.push(operand);
            operands.len() - 1
        })
    }

    fn add_operand(
        &mut self,
        selector: &mut impl Constraints<'a>,
        number: usize,
    ) -> Result<Replacement> {
        let (operand, place) = (&self.asm.operands[number], self.places[number]);
        let bytes = operand.ty.bytes();
        let (class, wanted): (_, &[_]) = match place {
            Place::Constant(constant) => return Ok(Replacement::Constant(constant)),
            Place::Memory(base, displacement, fixed) => {
                let base = base.map(|base| self.index_of(placed(Operand::read(base), fixed)));
                return Ok(Replacement::Memory(base, displacement, bytes));
            }
            Place::Tied(output) => {
                self.tie(selector, output, number)?;
                return Ok(match self.assembly.replacements[output] {
                    Replacement::Register(index, _) => Replacement::Register(index, bytes),
                    ref other => other.clone(),
                });
            }
            Place::Any(class) => (class, &[None]),
            Place::Fixed(register) => (register.class(), &[Some(register)]),
            Place::Pair(low, high) => (low.class(), &[Some(low), Some(high)]),
            Place::OneOf(_) => unreachable!("one has been chosen"),
            Place::Frame | Place::Reserved(_) | Place::Stack(_) => {
                return Ok(Replacement::Text(String::new()));
            }
        };
        let word_bytes = selector.registers.bytes[Class::Int as usize];
        if class == Class::Int && bytes > word_bytes * wanted.len() as u32 {
            return Err(unsupported(selector, operand));
        }
        let mut indices = Vec::new();
        if operand.is_output() {
            let mut parts = Parts::new();
            for &fixed in wanted {
                let register = selector.out.new_register(class);
                if let AsmType::Vector(_) = operand.ty {
                    selector.out.set_bytes(register, bytes as u8);
                }
                let role = fixed.map_or(Role::EarlyDef, |_| Role::Def);
                indices.push(self.index_of(placed(Operand::new(register, role), fixed)));
                parts.push(register);
            }
            self.outputs.push((number, parts));
            if operand.is_input() {
                self.tie(selector, number, number)?;
            }
        } else {
            let parts = self.input(selector, number, class, wanted.len())?;
            for (part, &fixed) in parts.into_iter().zip(wanted) {
                indices.push(self.index_of(placed(Operand::read(part), fixed)));
            }
        }
        let bytes = bytes / wanted.len() as u32;
        Ok(Replacement::Register(indices[0], bytes))
    }

    /// The `count` virtual registers of `class` that hold what an operand starts with.
    fn input(
        &self,
        selector: &mut impl Constraints<'a>,
        number: usize,
        class: Class,
        count: usize,
    ) -> Result<Parts> {
        let (operand, parts) = (&self.asm.operands[number], self.start_of(selector, number));
        let parts = selector.moved_to(class, operand.ty.value_type(), parts);
        if parts.len() != count || parts[0].class() != class {
            return Err(unsupported(selector, operand));
        }
        Ok(parts.iter().map(|&it| selector.allocatable(it)).collect())
    }

    /// Makes the registers of `output` start with the value of `input`, unless it is staged.
    fn tie(
        &mut self,
        selector: &mut impl Constraints<'a>,
        output: usize,
        input: usize,
    ) -> Result<()> {
        let Some((_, registers)) = self.outputs.iter().find(|it| it.0 == output).cloned() else {
            return Ok(());
        };
        let parts = self.input(selector, input, registers[0].class(), registers.len())?;
        for (register, part) in registers.into_iter().zip(parts) {
            let operands = &self.instruction.operands;
            let index = operands.iter().position(|it| it.register() == register);
            let index = index.expect("the output has been added");
            let fixed = operands[index].fixed();
            let source = self.index_of(placed(Operand::read(part), fixed));
            if fixed.is_none() {
                self.assembly.ties.push((index, source));
            }
        }
        Ok(())
    }

    /// Two different inputs cannot be in one register, nor can two outputs.
    fn refuse_shared_registers(&self, selection: &Selection) -> Result<()> {
        let operands = &self.instruction.operands;
        for (index, one) in operands.iter().enumerate() {
            let clashes = |other: &Operand| {
                one.fixed().is_some()
                    && (one.fixed(), one.is_use()) == (other.fixed(), other.is_use())
            };
            if operands[..index].iter().any(clashes) {
                let message = "two operands of this `asm` need the same register";
                return Err(Error::at(selection.origin, message));
            }
        }
        Ok(())
    }

    /// Gives each label of `asm goto` a landing after the text, which puts its number in `taken`.
    /// So the statement always ends at its end, and no pass has to know that it can jump.
    fn add_landings<S: Constraints<'a>>(&mut self, taken: usize) {
        let (mut text, mut rest, mut labels) = (String::new(), &self.assembly.template[..], vec![]);
        while let Some((before, after)) = rest.split_once('%') {
            text += before;
            let digits = (after.bytes().skip(1)).take_while(u8::is_ascii_digit);
            let length = after.chars().next().map_or(0, char::len_utf8) + digits.count();
            let word;
            (word, rest) = after.split_at(length);
            match word.strip_prefix('l').and_then(|it| it.parse().ok()) {
                Some(label) => {
                    labels.push(label);
                    text += &format!(".Lgoto%=.{label}");
                }
                None => text.extend(["%", word]),
            }
        }
        labels.sort_unstable();
        labels.dedup();
        text += &format!("{rest}\n{}\n", S::number_template(taken, 0));
        for label in labels {
            let (jump, set) = (S::JUMP, S::number_template(taken, label));
            text += &format!("{jump} .Lgoto%=\n.Lgoto%=.{label}: {set}\n");
        }
        self.assembly.template = text + ".Lgoto%=:";
    }
}

fn placed(operand: Operand, fixed: Option<Register>) -> Operand {
    fixed.map_or(operand, |fixed| operand.in_register(fixed))
}
