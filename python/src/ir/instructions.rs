//! Instructions and values.

use callpipe::analysis::User;
use callpipe::ir::{self, Constant, Effect, Type};
use pyo3::prelude::*;

use super::builder::Builder;
use super::{Block, Instruction, Operand, Point, Scope, Value, describe, edit, op_named, read};
use crate::errors::error;

#[pymethods]
impl Instruction {
    #[getter]
    fn op(&self) -> PyResult<&'static str> {
        read(self, |code, inst| code[inst].op.name())
    }

    #[getter]
    fn args(&self) -> PyResult<Vec<Value>> {
        read(self, |code, inst| {
            code.wrap_all(code[inst].args.iter().copied())
        })
    }

    #[getter]
    fn result(&self) -> PyResult<Option<Value>> {
        read(self, |code, inst| code.wrap_some(code[inst].result))
    }

    #[getter]
    fn block(&self) -> PyResult<Block> {
        read(self, |code, inst| code.wrap(code.block_of(inst)))
    }

    #[getter]
    fn nsw(&self) -> PyResult<bool> {
        read(self, |code, inst| code[inst].no_signed_wrap)
    }

    #[getter]
    fn effect(&self) -> PyResult<&'static str> {
        read(self, |code, inst| {
            match code.effect(inst, &code.state.header) {
                Effect::Pure => "pure",
                Effect::Traps => "traps",
                Effect::Reads => "reads",
                Effect::Writes => "writes",
            }
        })
    }

    #[getter]
    fn callee(&self) -> PyResult<Option<&'static str>> {
        read(self, |code, inst| {
            code.callee(inst).map(|name| name.as_str())
        })
    }

    #[getter]
    fn memory_type(&self) -> PyResult<Option<&'static str>> {
        read(self, |code, inst| {
            code[inst].access().map(|it| it.ty.name())
        })
    }

    #[getter]
    fn is_plain_access(&self) -> PyResult<bool> {
        read(self, |code, inst| {
            code[inst].access().is_some_and(|it| it.is_plain())
        })
    }

    #[getter]
    fn key(&self) -> PyResult<String> {
        read(self, |code, inst| {
            let ir::Instruction {
                op,
                no_signed_wrap,
                is_strict,
                result,
                args,
                detail,
                ..
            } = &code[inst];
            let ty = result.map(|it| code.type_of(it));
            format!("{:?}", (op, no_signed_wrap, is_strict, ty, args, detail))
        })
    }

    #[getter]
    fn size(&self) -> PyResult<usize> {
        read(self, |code, inst| code.state.costs.size(code, inst))
    }

    #[getter]
    fn latency(&self) -> PyResult<u32> {
        read(self, |code, inst| code.state.costs.latency(code, inst))
    }

    #[getter]
    fn is_removed(&self) -> PyResult<bool> {
        self.code.read(|code| Ok(code.get(self).is_err()))
    }

    fn before(&self) -> PyResult<Builder> {
        edit(self, |code, inst| {
            Ok(Builder::at(
                code,
                code.block_of(inst),
                Some(inst),
                code[inst].origin,
            ))
        })
    }

    fn after(&self) -> PyResult<Builder> {
        edit(self, |code, inst| {
            Ok(Builder::at(
                code,
                code.block_of(inst),
                code.next(inst),
                code[inst].origin,
            ))
        })
    }

    fn set_arg(&self, index: usize, value: Operand) -> PyResult<()> {
        edit(self, |code, inst| {
            let old = code[inst].args.get(index).copied();
            let old =
                old.ok_or_else(|| error(format!("the instruction has no operand {index}")))?;
            let new = code.typed(&value, code.type_of(old))?;
            code.change(inst, |code| code.instruction_mut(inst).args[index] = new)
        })
    }

    #[pyo3(signature = (op, *args))]
    fn rewrite(&self, op: &str, args: Vec<Operand>) -> PyResult<()> {
        edit(self, |code, inst| {
            let (op, ty) = (op_named(op)?, code[inst].result.map(|it| code.type_of(it)));
            let args = code.operands(op, &args, ty)?;
            code.change(inst, |code| code.rewrite(inst, op, &args))
        })
    }

    fn replace(&self, value: Operand) -> PyResult<()> {
        edit(self, |code, inst| {
            let old = code[inst]
                .result
                .ok_or_else(|| error("the instruction has no result"))?;
            let new = code.typed(&value, code.type_of(old))?;
            if new == old {
                return Err(error(
                    "an instruction cannot be replaced with its own result",
                ));
            }
            code.replace(inst, new);
            Ok(())
        })
    }

    fn remove(&self) -> PyResult<()> {
        edit(self, |code, inst| {
            code.remove(inst);
            Ok(())
        })
    }

    fn move_before(&self, point: Point) -> PyResult<()> {
        edit(self, |code, inst| {
            let (block, before) = match &point {
                Point::Block(block) => (code.get(block)?, None),
                Point::Instruction(other) => {
                    let other = code.get(other)?;
                    (code.block_of(other), Some(other))
                }
            };
            if before != Some(inst) {
                code.move_to(inst, block, before);
            }
            Ok(())
        })
    }

    fn split_after(&self) -> PyResult<Block> {
        edit(self, |code, inst| {
            let (old, origin) = (code.block_of(inst), code[inst].origin);
            let rest = code.split_after(inst);
            code.place_block(rest);
            code.set_terminator(old, ir::Terminator::jump(rest).at(origin));
            Ok(code.wrap(rest))
        })
    }

    fn __repr__(&self) -> String {
        let Ok(ir::Instruction { op, args, .. }) = read(self, |code, inst| code[inst].clone())
        else {
            return "<Instruction (stale)>".into();
        };
        let text =
            |names: &mut ir::Names| Vec::from_iter(args.iter().map(|&it| names.of(it))).join(", ");
        describe(self, "Instruction", |names, _| {
            format!("{op} {}", text(names))
        })
    }
}

impl Scope<'_> {
    /// Changes an instruction, unless that would break its rules.
    fn change(&mut self, inst: ir::Inst, edit: impl FnOnce(&mut ir::Function)) -> PyResult<()> {
        let old = self[inst].clone();
        edit(self);
        self.check_instruction(inst)
            .inspect_err(|_| *self.instruction_mut(inst) = old)
    }

    pub(super) fn check_instruction(&self, inst: ir::Inst) -> PyResult<()> {
        (self.verify_instruction(inst))
            .map_err(|rule| error(format!("`{}`: {rule}", self[inst].op)))
    }
}

#[pymethods]
impl Value {
    #[getter]
    fn r#type(&self) -> PyResult<String> {
        read(self, |code, value| code.type_of(value).to_string())
    }

    #[getter]
    fn name(&self) -> PyResult<Option<&'static str>> {
        read(self, |code, value| {
            code.name_of(value).map(|name| name.as_str())
        })
    }

    #[getter]
    fn instruction(&self) -> PyResult<Option<Instruction>> {
        read(self, |code, value| {
            code.wrap_some(code.defining_inst(value))
        })
    }

    #[getter]
    fn block(&self) -> PyResult<Option<Block>> {
        read(self, |code, value| {
            code.wrap_some(code.defining_block(value))
        })
    }

    #[getter]
    fn is_constant(&self) -> PyResult<bool> {
        read(self, |code, value| code.is_constant(value))
    }

    #[getter]
    fn integer(&self) -> PyResult<Option<i128>> {
        read(self, |code, value| {
            code.as_number(value)
                .filter(|_| code.type_of(value).is_int())
        })
    }

    #[getter]
    fn real(&self) -> PyResult<Option<f64>> {
        read(self, |code, value| {
            match (code.as_number(value)?, code.type_of(value)) {
                (bits, Type::F32) => Some(f32::from_bits(bits as u32).into()),
                (bits, Type::F64) => Some(f64::from_bits(bits as u64)),
                _ => None,
            }
        })
    }

    #[getter]
    fn symbol(&self) -> PyResult<Option<(&'static str, i64)>> {
        read(self, |code, value| match code.as_constant(value) {
            Some(Constant::Symbol(name, offset)) => Some((name.as_str(), offset)),
            _ => None,
        })
    }

    #[getter]
    fn users(&self) -> PyResult<Vec<Point>> {
        read(self, |code, value| {
            let point = |user| match user {
                User::Inst(inst) => Point::Instruction(code.wrap(inst)),
                User::Terminator(block) => Point::Block(code.wrap(block)),
            };
            code.users(value).into_iter().map(point).collect()
        })
    }

    fn replace_uses(&self, new: Operand) -> PyResult<()> {
        edit(self, |code, old| {
            let new = code.typed(&new, code.type_of(old))?;
            code.replace_uses(old, new);
            Ok(())
        })
    }

    fn __repr__(&self) -> String {
        describe(self, "Value", |names, value| names.of(value))
    }
}
