//! GNU C's `asm`. The template and constraints belong to the target, and pass through unread.

use callpipe_ir::{AsmOperand, InlineAsm, MemoryType};

use super::Checker;
use crate::ast;
use crate::report::Fallible;
use crate::typed::{ExprId, ExprKind, StmtKind};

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
        let (mut operands, mut values, mut copies) = (Vec::new(), Vec::new(), Vec::new());
        for (index, written) in asm.outputs.iter().chain(&asm.inputs).enumerate() {
            if let Some(name) = written.name {
                template = number_operand(&template, &self.name(name), index);
            }
            let (operand, value) =
                self.asm_operand(written, index < asm.outputs.len(), &mut copies)?;
            operands.push(operand);
            values.push(value);
        }
        let clobbers = asm
            .clobbers
            .iter()
            .map(|&clobber| self.unit.text(clobber))
            .filter(|name| name != "memory" && name != "cc")
            .collect();
        let id = self.frame.asms.push((
            InlineAsm {
                template,
                operands,
                clobbers,
            },
            values,
        ));
        self.origin = origin;
        self.emit(StmtKind::Asm(id));
        copies
            .into_iter()
            .for_each(|copy| self.emit(StmtKind::Expr(copy)));
        Ok(())
    }

    /// `copies` gathers the assignments to make after the statement.
    fn asm_operand(
        &mut self,
        written: &ast::AsmOperand,
        is_output: bool,
        copies: &mut Vec<ExprId>,
    ) -> Fallible<(AsmOperand, ExprId)> {
        let mut operand = AsmOperand {
            constraint: self.unit.text(written.constraint),
            ty: MemoryType::U8,
        };
        let mut expr = self.expression(written.value)?;
        if operand.is_output() != is_output {
            return self.fail(
                "the constraint of an output, and only of an output, must start with `=` or `+`",
            );
        }
        if let ExprKind::Local(local) = self.unit.exprs[expr].kind
            && let Some(register) = self.frame.locals[local].asm_label
        {
            let marks = &operand.constraint[..operand.constraint.len() - operand.letters().len()];
            operand.constraint = format!("{marks}{{{}}}", self.unit.text(register));
        }
        if !is_output && !operand.is_memory() {
            expr = self.value_of(expr)?;
        } else if !self.is_lvalue(expr) || self.unit.bit_field(expr).is_some() {
            return self.fail("this operand of `asm` must be an object that has an address");
        }
        if !operand.is_memory() {
            let Some(ty) = self.unit.types.memory_type(self.type_of(expr)) else {
                return self.fail(format!(
                    "an operand of `asm` of the type `{}` is supported only in memory",
                    self.spell(self.type_of(expr))
                ));
            };
            operand.ty = ty;
            // An output needs an address. Lending it a temporary's keeps the variable out of memory.
            if operand.constraint.starts_with('=')
                && matches!(self.unit.exprs[expr].kind, ExprKind::Local(_))
            {
                let temporary = self.temporary(self.type_of(expr).unqualified());
                let value = self.read(temporary);
                copies.push(self.store(expr, value));
                expr = self.local(temporary);
            }
        }
        let value = if self.designates(expr) {
            self.address(expr)
        } else {
            expr
        };
        Ok((operand, value))
    }
}

/// Rewrites `%[name]` and `%z[name]` to use the operand's number.
fn number_operand(template: &str, name: &str, number: usize) -> String {
    let bracketed = format!("[{name}]");
    let mut pieces = template.split(&bracketed);
    let mut rewritten = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_operand = rewritten
            .strip_suffix(|letter: char| letter.is_ascii_alphabetic())
            .unwrap_or(&rewritten)
            .ends_with('%');
        rewritten += &if is_operand {
            number.to_string()
        } else {
            bracketed.clone()
        };
        rewritten += piece;
    }
    rewritten
}
