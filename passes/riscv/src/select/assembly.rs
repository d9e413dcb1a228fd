//! The operands of `asm` statements.

use callpipe_codegen::{
    Class, Immediate, InlineAssembly, Instruction, Kind, Operand, Register, RegisterSet,
    Replacement, Role,
};
use callpipe_core::{Error, Result};
use callpipe_ir::{self as ir, AsmOperand, Constant, Detail, Value};

use super::Selector;
use crate::backend::{ZERO, is_allocatable};
use crate::isa::{parse_float_register, parse_register};

fn register_named(name: &str) -> Option<Register> {
    let int = parse_register(name.as_bytes()).map(|number| Register::real(Class::Int, number));
    int.or_else(|| {
        parse_float_register(name.as_bytes()).map(|number| Register::real(Class::Float, number))
    })
}

impl Selector<'_> {
    pub(super) fn inline_assembly(&mut self, instruction: &ir::Instruction) -> Result<()> {
        let Detail::Asm(asm) = &instruction.detail else {
            unreachable!("the verifier has seen the detail")
        };
        let clobbers: RegisterSet = asm
            .clobbers
            .iter()
            .map(|name| self.named_register(name))
            .collect::<Result<_>>()?;
        let mut assembly = InlineAssembly {
            template: asm.template.clone(),
            replacements: Vec::new(),
            ties: Vec::new(),
            clobbers,
        };
        let mut statement = Instruction::new(Kind::Assembly, 0, &[])
            .with(Immediate::Assembly(self.out.assembly.len() as u32));
        for (operand, &value) in asm.operands.iter().zip(&instruction.args) {
            let replacement =
                self.assembly_operand(operand, value, &mut statement, &mut assembly)?;
            assembly.replacements.push(replacement);
        }
        self.push(statement.clone());
        for ((operand, &address), replacement) in asm
            .operands
            .iter()
            .zip(&instruction.args)
            .zip(&assembly.replacements)
        {
            if let (true, &Replacement::Register(index)) = (operand.is_output(), replacement) {
                let (register, to) = (statement.register(index), self.area(address));
                let ty = if register.class() == Class::Float {
                    operand.ty
                } else {
                    ir::MemoryType::int(operand.ty.bytes(), false)
                };
                self.store(ty, to, &[register]);
            }
        }
        self.out.assembly.push(assembly);
        Ok(())
    }

    fn named_register(&self, name: &str) -> Result<Register> {
        register_named(name)
            .ok_or_else(|| Error::at(self.origin, format!("`{name}` is not a register")))
    }

    fn unsupported(&self, operand: &AsmOperand) -> Error {
        Error::at(
            self.origin,
            format!(
                "the `asm` constraint `{}` is not supported for this operand",
                operand.constraint
            ),
        )
    }

    fn assembly_operand(
        &mut self,
        operand: &AsmOperand,
        value: Value,
        statement: &mut Instruction,
        assembly: &mut InlineAssembly,
    ) -> Result<Replacement> {
        let (letters, index) = (operand.letters(), statement.operands.len());
        if operand.is_memory() {
            statement.operands.push(Operand::read(self.register(value)));
            return Ok(Replacement::Memory(index));
        }
        if let Some(constant) = self
            .constant_for(letters, value)
            .filter(|_| !operand.is_output())
        {
            return Ok(Replacement::Constant(constant));
        }
        // A number says that this input shares the register of that output.
        if let Some(&Replacement::Register(output)) = letters
            .parse()
            .ok()
            .and_then(|number: usize| assembly.replacements.get(number))
        {
            let input =
                self.assembly_input(operand, statement.register(output).class(), |this| {
                    this.parts(value)
                })?;
            self.tie(output, input, statement, assembly);
            return Ok(Replacement::Register(output));
        }

        let fixed = letters
            .strip_prefix('{')
            .map(|name| self.named_register(name.trim_end_matches('}')))
            .transpose()?;
        let ty = operand.ty.value_type();
        let class = match fixed {
            Some(fixed) => fixed.class(),
            None if letters.contains('f') && self.processor.has_float(ty) => Class::Float,
            None if letters.contains(['r', 'g', 'X', 'p']) => Class::Int,
            None => return Err(self.unsupported(operand)),
        };
        if let Some(reserved) = fixed.filter(|&fixed| !is_allocatable(fixed)) {
            return Err(Error::at(
                self.origin,
                format!(
                    "an `asm` operand cannot be in the reserved register x{}",
                    reserved.number()
                ),
            ));
        }
        let place = |operand: Operand| fixed.map_or(operand, |fixed| operand.in_register(fixed));
        if !operand.is_output() {
            let input = self.assembly_input(operand, class, |this| this.parts(value))?;
            statement.operands.push(place(Operand::read(input)));
            return Ok(Replacement::Register(index));
        }
        if class == Class::Int && ty.bytes() > self.processor.word_bytes() {
            return Err(self.unsupported(operand));
        }
        let role = if fixed.is_some() {
            Role::Def
        } else {
            Role::EarlyDef
        };
        statement
            .operands
            .push(place(Operand::new(self.out.new_register(class), role)));
        if operand.constraint.starts_with('+') {
            let from = self.area(value);
            let input = self.assembly_input(operand, class, |this| this.load(operand.ty, from))?;
            self.tie(index, input, statement, assembly);
        }
        Ok(Replacement::Register(index))
    }

    /// The one virtual register of `class` that holds what `get` gives.
    fn assembly_input(
        &mut self,
        operand: &AsmOperand,
        class: Class,
        get: impl FnOnce(&mut Self) -> super::Parts,
    ) -> Result<Register> {
        let parts = get(self);
        let parts = if class == Class::Int {
            self.words_of(operand.ty.value_type(), parts)
        } else {
            parts
        };
        match parts[..] {
            [ZERO] if class == Class::Int => Ok(self.allocatable(ZERO)),
            [register] if register.class() == class => Ok(register),
            _ => Err(self.unsupported(operand)),
        }
    }

    fn tie(
        &mut self,
        output: usize,
        input: Register,
        statement: &mut Instruction,
        assembly: &mut InlineAssembly,
    ) {
        match statement.operands[output].fixed() {
            Some(fixed) => statement
                .operands
                .push(Operand::read(input).in_register(fixed)),
            None => {
                assembly.ties.push((output, statement.operands.len()));
                statement.operands.push(Operand::read(input));
            }
        }
    }

    /// `value` as a constant, if one of the constraint's letters accepts it so.
    fn constant_for(&self, letters: &str, value: Value) -> Option<Immediate> {
        let accepts = |any: &[char]| !letters.starts_with('{') && letters.contains(any);
        match (self.ir.as_constant(value)?, self.number(value)) {
            (Constant::Symbol(name, offset), _) if accepts(&['i', 's', 'S']) => {
                Some(Immediate::Symbol(name, offset))
            }
            (_, Some(number)) if !self.ir.type_of(value).is_float() => {
                let fits = accepts(&['i', 'n'])
                    || accepts(&['I']) && self.immediate(value).is_some()
                    || accepts(&['K']) && (0..32).contains(&number)
                    || accepts(&['J']) && number == 0;
                fits.then_some(Immediate::Number(number))
            }
            _ => None,
        }
    }
}
