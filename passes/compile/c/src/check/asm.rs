//! GNU C's `asm`. The template and constraints belong to the target, and pass through nearly unread.

use callpipe_ir::{AsmOperand, AsmType, InlineAsm, MemoryType};

use super::Checker;
use crate::ast;
use crate::operator::BinaryOp;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{ExprId, ExprKind, StmtKind};
use crate::types::{Class, Type};

/// gcc's limit. It also bounds the time that a statement takes.
const MOST_OPERANDS: usize = 30;

/// The assignments that go around a statement.
#[derive(Default)]
struct Copies {
    before: Vec<ExprId>,
    after: Vec<ExprId>,
}

impl Checker<'_> {
    pub(super) fn asm(&mut self, id: ast::AsmId) -> Fallible<()> {
        let (asm, origin) = (&self.ast.asms[id], self.origin);
        let mut template = self.unit.text(asm.template);
        if self.function.is_none() {
            if asm.is_extended {
                return self.fail("`asm` outside a function cannot have operands");
            }
            self.unit.assembly.push((template, origin));
            return Ok(());
        }
        if !asm.is_extended {
            template = template.replace('%', "%%");
        }
        let written = Vec::from_iter(asm.outputs.iter().chain(&asm.inputs));
        if written.len() + asm.labels.len() > MOST_OPERANDS {
            return self.fail(format!("an `asm` has at most {MOST_OPERANDS} operands"));
        }
        let names = Vec::from_iter(written.iter().map(|it| it.name.map(|it| self.name(it))));
        let number_of = |name: &str| names.iter().position(|it| it.as_deref() == Some(name));
        let (mut operands, mut values, mut copies) = (Vec::new(), Vec::new(), Copies::default());
        for (index, written) in written.into_iter().enumerate() {
            let mut constraint = first_alternative(&self.unit.text(written.constraint));
            if let Some(output) = bracketed(&constraint).and_then(|(name, _)| number_of(name)) {
                constraint = output.to_string();
            }
            if constraint.starts_with(['=', '+']) != (index < asm.outputs.len()) {
                return self.fail(
                    "the constraint of an output, and only of an output, must start with `=` or `+`",
                );
            }
            let (operand, value) = self.asm_operand(constraint, written.value, &mut copies)?;
            operands.push(operand);
            values.push(value);
        }
        self.origin = origin;

        // gcc numbers the labels after the operands, of which it counts one with `+` twice.
        let rereads = operands.iter().filter(|it| it.is_output() && it.is_input());
        let first_label = operands.len() + rereads.count();
        let label_of = |word: &str| match word.parse::<usize>() {
            Ok(number) => (number.checked_sub(first_label)).filter(|&it| it < asm.labels.len()),
            Err(_) => asm.labels.iter().position(|&it| self.name(it) == word),
        };
        let template = renumber(&template, |letter, word| match letter {
            Some('l') => label_of(word).map(|index| index + 1),
            _ => word.parse().ok().or_else(|| number_of(word)),
        });
        let template = match template {
            Ok(template) => template,
            Err(word) => return self.fail(format!("this `asm` has no operand or label `{word}`")),
        };
        let taken = (!asm.labels.is_empty()).then(|| self.temporary(Type::INT));
        if let Some(taken) = taken {
            operands.push(AsmOperand::goto());
            let object = self.local(taken);
            values.push(self.address(object));
        }

        let clobbers = (asm.clobbers.iter().map(|&clobber| self.unit.text(clobber)))
            .filter(|name| name != "memory" && name != "cc")
            .collect();
        let statement = InlineAsm {
            template,
            operands,
            clobbers,
        };
        let id = self.frame.asms.push((statement, values));
        let before = copies.before.into_iter().map(StmtKind::Expr);
        let after = copies.after.into_iter().map(StmtKind::Expr);
        for statement in before.chain([StmtKind::Asm(id)]).chain(after) {
            self.emit(statement);
        }
        if let Some(taken) = taken {
            let taken = self.read(taken);
            self.go_to_one_of(&asm.labels, taken);
        }
        Ok(())
    }

    /// Goes to the label that `taken` numbers from 1, if to any.
    fn go_to_one_of(&mut self, labels: &[Symbol], taken: ExprId) {
        let arms = self.unit.arms.open();
        for (number, &label) in (1..).zip(labels) {
            let (is_it, jump) = (
                self.operate_with(BinaryOp::Equal, taken, number),
                self.go_to(label),
            );
            let jump = self.stmt(jump);
            self.unit.arms.push((is_it, jump));
        }
        let arms = self.unit.arms.close(arms);
        self.emit(StmtKind::If(arms, None));
    }

    fn asm_operand(
        &mut self,
        constraint: String,
        written: ast::ExprId,
        copies: &mut Copies,
    ) -> Fallible<(AsmOperand, ExprId)> {
        let mut expr = self.expression(written)?;
        let mut operand = AsmOperand {
            constraint,
            ty: MemoryType::U8.into(),
        };
        let registers = match self.unit.exprs[expr].kind {
            ExprKind::Local(local) if let Some(name) = self.frame.locals[local].asm_label => {
                Some(self.unit.text(name))
            }
            _ if operand.letters() == "A" => self.platform.register_pair.map(String::from),
            _ => None,
        };
        if let Some(registers) = registers {
            let marks = &operand.constraint[..operand.constraint.len() - operand.letters().len()];
            operand.constraint = format!("{marks}{{{registers}}}");
        }
        let is_bit_field = self.unit.bit_field(expr).is_some();
        if !operand.is_output() && !operand.is_memory() {
            expr = self.value_of(expr)?;
        } else if !self.is_lvalue(expr) || is_bit_field && operand.is_memory() {
            return self.fail("this operand of `asm` must be an object that has an address");
        }
        let ty = self.type_of(expr);
        match self.asm_type(ty) {
            Some(ty) => operand.ty = ty,
            None if operand.is_memory() => {}
            None if operand.allows_memory() => {
                let letters = operand.letters().len();
                let end = operand.constraint.len();
                operand.constraint.replace_range(end - letters.., "m");
            }
            None => {
                return self.fail(format!(
                    "an operand of `asm` of the type `{}` is supported only in memory",
                    self.spell(ty)
                ));
            }
        }

        if operand.is_memory() {
            return Ok((operand, self.address(expr)));
        } else if !operand.is_by_address() {
            if let (AsmType::Scalar(bits), true) =
                (operand.ty, self.unit.types.class(ty).is_aggregate())
            {
                expr = self.as_unsigned(expr, bits.bytes());
            }
            return Ok((operand, expr));
        }
        // Lending the statement a temporary's address keeps a variable out of memory.
        let is_variable = matches!(self.unit.exprs[expr].kind, ExprKind::Local(_));
        if operand.is_output() && !is_variable && !is_bit_field {
            return Ok((operand, self.address(expr)));
        }
        let temporary = self.temporary(self.unit.types.value_type(ty));
        if operand.is_input() {
            let value = self.value_of(expr)?;
            copies.before.push(self.write(temporary, value));
        }
        if operand.is_output() {
            let value = self.read(temporary);
            copies.after.push(self.store(expr, value));
        }
        let object = self.local(temporary);
        Ok((operand, self.address(object)))
    }

    /// The type as which a register holds a `ty`. A small struct or vector is an integer.
    fn asm_type(&self, ty: Type) -> Option<AsmType> {
        let (types, size) = (&self.unit.types, self.unit.types[ty].size);
        match types.class(ty) {
            Class::Record | Class::Vector if matches!(size, 1 | 2 | 4 | 8) => {
                Some(MemoryType::int(size as u32, false).into())
            }
            Class::Vector => types.ir_vector(ty).map(AsmType::Vector),
            _ => types.memory_type(ty).map(AsmType::Scalar),
        }
    }

    /// The bytes of an aggregate, as an unsigned integer.
    fn as_unsigned(&mut self, aggregate: ExprId, bytes: u32) -> ExprId {
        let types = &mut self.unit.types;
        let integer = types.model.integer(bytes * 8, false);
        let integer = Type::basic(integer.expect("every target has these widths"));
        let bits = types.variant(integer, Some(1), true);
        let address = self.address_as(aggregate, bits);
        let object = self.node(ExprKind::Dereference(address), bits);
        self.load(object)
    }
}

/// Any one of the alternatives will do, and so the marks that weigh them mean nothing.
fn first_alternative(constraint: &str) -> String {
    let first = constraint.split(',').next().unwrap_or_default();
    first.replace(['?', '!', '*', ' '], "")
}

/// The `name` of a text that starts with `[name]`, and what follows that.
fn bracketed(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('[')?.split_once(']')
}

/// Rewrites each `%1`, `%z1`, `%[name]` and `%z[name]` with the number that `number_of` gives for its
/// letter and its digits or name. The error is a name or digits that have none.
fn renumber(
    template: &str,
    number_of: impl Fn(Option<char>, &str) -> Option<usize>,
) -> Result<String, &str> {
    let (mut text, mut rest) = (String::new(), template);
    while let Some(start) = rest.find('%') {
        let first = rest[start + 1..].chars().next();
        let letter = first.filter(|&first| !first.is_ascii_digit() && first != '[');
        let copied;
        (copied, rest) = rest.split_at(start + 1 + letter.map_or(0, char::len_utf8));
        text += copied;
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let (word, after) = bracketed(rest).unwrap_or(rest.split_at(digits));
        if !word.is_empty() && letter.is_none_or(|letter| letter.is_ascii_alphabetic()) {
            text += &number_of(letter, word).ok_or(word)?.to_string();
            rest = after;
        }
    }
    Ok(text + rest)
}
