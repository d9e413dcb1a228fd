//! What the constraints of `asm` statements mean.
//!
//! The allocator knows neither the flags nor the x87's stack, and needs the scratch registers. An
//! operand in one of those gets there, and back, by instructions that are added to the text:
//!
//! ```text
//!   asm("fabs" : "+t"(x))     =>     fldt slot;  fabs;  fstpt slot
//! ```

use callpipe_codegen::select::{Constraints, Parts, Place, Statement, Values, unsupported};
use callpipe_codegen::{Class, Immediate, Operand, Register, Replacement};
use callpipe_core::{Error, Result};
use callpipe_ir::{self as ir, AsmType, Type, Value};
use iced_x86::Mnemonic;
use smallvec::smallvec;

use super::{Selector, computing, is_sse};
use crate::backend::{
    Address, RAX, RBX, RCX, RDI, RDX, RSI, RSP, Via, YMM, containing, mark_ymm, xmm,
};
use crate::features::Feature;
use crate::syntax;

/// What may follow `@cc`, with or without an `n` before it.
const CONDITIONS: [&str; 14] = [
    "a", "ae", "b", "be", "c", "e", "g", "ge", "l", "le", "o", "p", "s", "z",
];

/// The name of the register that gcc gives this number, or the name itself.
fn by_number(name: &str) -> String {
    const FIRST: [&str; 8] = ["ax", "dx", "cx", "bx", "si", "di", "bp", "sp"];
    match name.parse::<usize>() {
        Ok(number @ 0..8) => FIRST[number].into(),
        Ok(number @ 8..=15) => format!("st({})", number - 8),
        Ok(17) => "flags".into(),
        Ok(18) => "fpsr".into(),
        Ok(number @ 20..28) => format!("xmm{}", number - 20),
        Ok(number @ 28..36) => format!("mm{}", number - 28),
        Ok(number @ 36..44) => format!("r{}", number - 28),
        Ok(number @ 44..52) => format!("xmm{}", number - 36),
        _ => name.trim_start_matches('%').into(),
    }
}

/// Keeps the first of each `{att|intel}`, which is how gcc offers two syntaxes in one template.
fn att_alternatives(template: &str) -> String {
    let (mut text, mut letters) = (String::new(), template.chars());
    let mut alternative = None;
    while let Some(letter) = letters.next() {
        let kept = match (letter, alternative) {
            ('%', _) => match letters.next() {
                Some(mark @ ('{' | '|' | '}')) => [Some(mark), None],
                next => [Some('%'), next],
            },
            ('{', None) | ('|' | '}', Some(_)) => {
                alternative = (letter != '}').then_some(letter == '{');
                continue;
            }
            _ => [Some(letter), None],
        };
        if alternative != Some(false) {
            text.extend(kept.into_iter().flatten());
        }
    }
    text
}

/// A staged operand.
#[derive(Clone, Copy)]
struct Staged {
    number: usize,
    /// Where it goes; for a tied input, where its output does.
    place: Place,
    slot: Address,
    /// The number by which the text names the slot.
    name: usize,
}

/// The text that goes around a statement's own.
#[derive(Default)]
struct Surroundings {
    before: String,
    after: String,
}

impl<'a> Selector<'a> {
    pub(super) fn assembly(&mut self, instruction: &'a ir::Instruction) -> Result<()> {
        if let ir::Detail::Asm(asm) = &instruction.detail
            && let Some(result) = asm.operands.first()
            && result.is_output()
            && asm.operands.iter().all(ir::AsmOperand::is_of_machine)
        {
            return self.machine_in_memory(asm, &instruction.args);
        }
        let mut statement = Statement::new(self, instruction)?;
        let (operands, mut around) = (&statement.asm.operands, Surroundings::default());
        for (number, operand) in operands.iter().enumerate() {
            if let Some(condition) = operand.letters().strip_prefix("@cc") {
                around.after +=
                    &format!("\nset{condition} %b{number}\nmovzbl %b{number}, %k{number}");
            } else if operand.letters() == "A" {
                // A front end writes `{rdx:rax}`. In the IR, `A` is memory as RISC-V has it.
                return Err(unsupported(self, operand));
            }
        }
        let staged = self.stage(&mut statement);
        self.fill_reserved(&mut statement, &staged, &mut around)?;
        self.fill_stack(&mut statement, &staged, &mut around)?;
        let template = &mut statement.assembly.template;
        if !operands.is_empty() {
            *template = [around.before, att_alternatives(template), around.after].concat();
        }
        let has_ymm = operands.iter().any(|it| it.ty.bytes() == u32::from(YMM));
        mark_ymm(&mut statement.instruction, has_ymm, has_ymm);
        statement.finish(self);
        for Staged { number, slot, .. } in staged {
            if operands[number].is_output() {
                let parts = self.load_operand(operands[number].ty, slot);
                self.store_to(operands[number].ty, instruction.args[number], &parts);
            }
        }
        Ok(())
    }

    /// Gives each staged operand a slot, and puts the inputs there.
    fn stage(&mut self, statement: &mut Statement<'a>) -> Vec<Staged> {
        let mut all = Vec::new();
        for (number, operand) in statement.asm.operands.iter().enumerate() {
            let place = match statement.places[number] {
                Place::Tied(output) => statement.places[output],
                place => place,
            };
            if !place.is_staged() {
                continue;
            }
            let bytes = operand.ty.bytes();
            let slot = Address::of_slot(self.new_slot(bytes.max(16).into(), 16));
            if operand.is_input() {
                let parts = statement.start_of(self, number);
                self.store_operand(operand.ty, slot, &parts);
            }
            let replacements = &mut statement.assembly.replacements;
            replacements[number] = Replacement::Memory(None, slot.displacement, bytes);
            all.push(Staged {
                number,
                place,
                slot,
                name: replacements.len(),
            });
            replacements.push(replacements[number].clone());
        }
        all
    }

    fn fill_reserved(
        &mut self,
        statement: &mut Statement<'a>,
        staged: &[Staged],
        around: &mut Surroundings,
    ) -> Result<()> {
        for &Staged {
            number,
            place,
            name,
            ..
        } in staged
        {
            let (Place::Reserved(register), operand) = (place, &statement.asm.operands[number])
            else {
                continue;
            };
            let (mnemonic, letter) = match register.class() {
                Class::Int if operand.ty.bytes() > 8 => return Err(unsupported(self, operand)),
                Class::Int => ("movq", "q"),
                Class::Float if self.has(Feature::Avx) => ("vmovups", ""),
                Class::Float => ("movups", ""),
            };
            if operand.is_input() {
                around.before += &format!("{mnemonic} %{name}, %{letter}{number}\n");
            }
            if operand.is_output() {
                around.after += &format!("\n{mnemonic} %{letter}{number}, %{name}");
            }
            let index = statement.index_of(Operand::read(register));
            statement.assembly.replacements[number] =
                Replacement::Register(index, operand.ty.bytes());
        }
        Ok(())
    }

    /// gcc's rules for the x87: the text pops each input that is tied or clobbered, and pushes the
    /// outputs. It leaves the other inputs below those.
    fn fill_stack(
        &mut self,
        statement: &mut Statement<'a>,
        staged: &[Staged],
        around: &mut Surroundings,
    ) -> Result<()> {
        let asm = statement.asm;
        let by_depth = |is_wanted: fn(&ir::AsmOperand) -> bool| {
            let mut found = Vec::from_iter(staged.iter().filter_map(|it| match it.place {
                Place::Stack(depth) if is_wanted(&asm.operands[it.number]) => Some((depth, it)),
                _ => None,
            }));
            found.sort_by_key(|&(depth, _)| depth.unwrap_or(u8::MAX));
            found
        };
        let (inputs, outputs) = (by_depth(|it| it.is_input()), by_depth(|it| it.is_output()));
        let is_at = |(&(wanted, _), depth): (&(Option<u8>, _), u8)| {
            depth < 8 && wanted.is_none_or(|wanted| wanted == depth)
        };
        if !inputs.iter().zip(0..).all(is_at)
            || !outputs.iter().zip(0..).all(is_at)
            || outputs.iter().any(|(depth, _)| depth.is_none())
        {
            let message = "the x87 operands of this `asm` must be the top of the stack: \
                           one `t`, then one `u`, then inputs with `f`";
            return Err(Error::at(self.origin, message));
        }
        let suffix = |staged: &Staged| match asm.operands[staged.number].ty.bytes() {
            4 => 's',
            8 => 'l',
            _ => 't',
        };
        for (depth, (_, staged)) in inputs.iter().enumerate().chain(outputs.iter().enumerate()) {
            let name = Replacement::Text(format!("%st({depth})"));
            statement.assembly.replacements[staged.number] = name;
        }
        for (_, input) in inputs.iter().rev() {
            around.before += &format!("fld{} %{}\n", suffix(input), input.name);
        }
        for (_, output) in &outputs {
            around.after += &format!("\nfstp{} %{}", suffix(output), output.name);
        }
        for (depth, (_, input)) in inputs.iter().enumerate() {
            let is_it = |name: String| name == format!("st({depth})") || depth == 0 && name == "st";
            let is_popped = asm.operands[input.number].is_output()
                || matches!(statement.places[input.number], Place::Tied(_))
                || asm.clobbers.iter().any(|name| is_it(by_number(name)));
            if !is_popped {
                around.after += "\nfstp %%st(0)";
            }
        }
        Ok(())
    }

    /// A vector is in one register, even where the selector would otherwise hold it in two.
    fn load_operand(&mut self, ty: AsmType, from: Address) -> Parts {
        match ty {
            AsmType::Scalar(ty) => self.load(ty, from),
            AsmType::Vector(_) => {
                let load = computing(Mnemonic::Movups, ty.bytes() as u8, &[from.into()]);
                smallvec![self.compute(Class::Float, load)]
            }
        }
    }

    fn store_operand(&mut self, ty: AsmType, to: Address, parts: &[Register]) {
        match ty {
            AsmType::Scalar(ty) => self.store(ty, to, parts),
            AsmType::Vector(_) => self.store_low(to, ty.bytes() as u8, parts[0]),
        }
    }
}

impl<'a> Constraints<'a> for Selector<'a> {
    const STAGES: bool = true;
    const JUMP: &'static str = "jmp";

    fn number_template(operand: usize, number: usize) -> String {
        format!("movl ${number}, %k{operand}")
    }

    fn register_named(&self, name: &str) -> Option<Register> {
        containing(syntax::register_named(&by_number(name))?)
    }

    fn is_harmless_clobber(&self, name: &str) -> bool {
        let name = by_number(name);
        ["flags", "fpsr", "dirflag", "st"].contains(&name.as_str())
            || name.starts_with("st(")
            || name.starts_with("mm")
    }

    fn constraint(&self, letters: &str, ty: AsmType) -> Option<Place> {
        let (bytes, value) = (ty.bytes(), ty.value_type());
        let is_word = bytes <= 8;
        if let Some(condition) = letters.strip_prefix("@cc") {
            let is_known = CONDITIONS.contains(&condition.strip_prefix('n').unwrap_or(condition));
            return (is_known && is_word && value.is_int()).then_some(Place::Any(Class::Int));
        }
        if letters.starts_with('@') {
            return None;
        }
        let fits_sse = match value {
            Type::Vector(_) => bytes == 16 || bytes == 32 && self.has(Feature::Avx),
            _ => matches!(bytes, 4 | 8),
        };
        let fits_x87 = matches!(value, Type::F32 | Type::F64 | Type::F80);
        if letters == "Yz" {
            return fits_sse.then_some(Place::Fixed(xmm(0)));
        }
        let mut choices = Vec::new();
        for letter in letters.chars() {
            match letter {
                'x' | 'v' if fits_sse => return Some(Place::Any(Class::Float)),
                't' if fits_x87 => return Some(Place::Stack(Some(0))),
                'u' if fits_x87 => return Some(Place::Stack(Some(1))),
                'f' if fits_x87 => return Some(Place::Stack(None)),
                _ if !is_word => {}
                'a' => choices.push(RAX),
                'b' => choices.push(RBX),
                'c' => choices.push(RCX),
                'd' => choices.push(RDX),
                'S' => choices.push(RSI),
                'D' => choices.push(RDI),
                // The four that have a high byte, and those that need no REX prefix.
                'Q' => choices.extend([RAX, RBX, RCX, RDX]),
                'R' => choices.extend([RAX, RBX, RCX, RDX, RSI, RDI]),
                'q' | 'r' | 'l' => return Some(Place::Any(Class::Int)),
                _ => {}
            }
        }
        match choices[..] {
            [] => None,
            [register] => Some(Place::Fixed(register)),
            _ => Some(Place::OneOf(choices.into_iter().collect())),
        }
    }

    fn accepts(&self, letter: char, constant: Immediate) -> bool {
        let Immediate::Number(number) = constant else {
            return false;
        };
        match letter {
            'I' => (0..32).contains(&number),
            'J' => (0..64).contains(&number),
            'K' => i8::try_from(number).is_ok(),
            'L' => matches!(number, 0xff | 0xffff | 0xffff_ffff),
            'M' => (0..4).contains(&number),
            'N' => u8::try_from(number).is_ok(),
            'O' => (0..128).contains(&number),
            'e' => i32::try_from(number).is_ok(),
            'Z' => u32::try_from(number).is_ok(),
            _ => false,
        }
    }

    fn memory_at(&mut self, value: Value) -> (Option<Register>, Immediate) {
        match self.address(value) {
            address if address.index.is_none() && address.via == Via::Direct => (
                address.base.filter(|&base| base != RSP),
                address.displacement,
            ),
            _ => (Some(self.register(value)), Immediate::Number(0)),
        }
    }

    fn load_from(&mut self, ty: AsmType, address: Value) -> Parts {
        if let Some(register) = self.carried(address) {
            return smallvec![register];
        }
        let from = self.address(address);
        self.load_operand(ty, from)
    }

    fn store_to(&mut self, ty: AsmType, address: Value, parts: &[Register]) {
        if !self.carry(address, parts) {
            let to = self.address(address);
            self.store_operand(ty, to, parts);
        }
    }

    fn moved_to(&mut self, class: Class, ty: Type, parts: Parts) -> Parts {
        match (class, ty) {
            (Class::Int, _) if is_sse(ty) => smallvec![self.bits_of(ty, parts[0])],
            (Class::Float, Type::I32) => smallvec![self.float_of_bits(Type::F32, parts[0])],
            (Class::Float, Type::I64) => smallvec![self.float_of_bits(Type::F64, parts[0])],
            _ => parts,
        }
    }
}
