//! Adds instructions. Each is checked at once, so that a traceback leads to the line at fault.

use std::collections::HashMap;

use callpipe::analysis::{Factor, TripCount};
use callpipe::engine::{Name, Origin};
use callpipe::ir::{self, Access, Detail, MemoryType, Op, Shape, Signature, Type};
use callpipe::transform;
use pyo3::prelude::*;

use super::loops::Polynomial;
use super::{Block, Instruction, Loop, Operand, Scope, Value, edit, op_named, type_named, unknown};
use crate::errors::error;

/// A place at which instructions are added.
#[pyclass(frozen, module = "callpipe")]
pub(super) struct Builder {
    block: Block,
    /// What they go before; otherwise the block's terminator.
    before: Option<Instruction>,
    origin: Origin,
}

impl Builder {
    pub fn at(code: &Scope, block: ir::Block, before: Option<ir::Inst>, origin: Origin) -> Self {
        Self {
            block: code.wrap(block),
            before: code.wrap_some(before),
            origin,
        }
    }

    fn open<'a>(&self, code: &'a mut Scope) -> PyResult<ir::Builder<'a>> {
        let mut builder = match &self.before {
            Some(inst) => {
                let inst = code.get(inst)?;
                code.before(inst)
            }
            None => code.at_end(self.block.id),
        };
        builder.origin = self.origin;
        Ok(builder)
    }

    fn emit(
        &self,
        code: &mut Scope,
        ty: Option<Type>,
        new: ir::Instruction,
    ) -> PyResult<Option<Value>> {
        let mut builder = self.open(code)?;
        let result = ty.map(|ty| builder.add_result(ty));
        let inst = builder.emit(ir::Instruction { result, ..new });
        code.check_instruction(inst)
            .inspect_err(|_| code.remove(inst))?;
        Ok(code.wrap_some(result))
    }
}

impl Scope<'_> {
    /// The operands of `op`, among which numbers take the type of the others, or else `result`.
    pub(super) fn operands(
        &mut self,
        op: Op,
        args: &[Operand],
        result: Option<Type>,
    ) -> PyResult<Vec<ir::Value>> {
        let (conditions, fallback) = match op.shape() {
            Shape::Copy | Shape::Int(_) | Shape::Float(_) => (0, result),
            Shape::Select => (1, result),
            Shape::IntCompare | Shape::FloatCompare | Shape::Convert => (0, None),
            _ => {
                return Err(error(format!(
                    "`{op}` is not arithmetic, a comparison, a conversion or `select`"
                )));
            }
        };
        let mut ty = fallback;
        for arg in args.iter().skip(conditions).rev() {
            if let Operand::Value(value) = arg {
                ty = Some(self.type_of(self.get(value)?));
            }
        }
        let type_at = |index| {
            if index < conditions {
                Some(Type::I32)
            } else {
                ty
            }
        };
        (args.iter().enumerate())
            .map(|(index, arg)| self.value(arg, type_at(index)))
            .collect()
    }
}

fn access(ty: &str) -> PyResult<Access> {
    let known = MemoryType::ALL.iter().map(|it| it.name());
    Ok(Access::new(
        MemoryType::from_name(ty).ok_or_else(|| unknown("type in memory", ty, known))?,
    ))
}

#[pymethods]
impl Builder {
    #[pyo3(signature = (op, *args, r#type = None, nsw = false))]
    fn op(
        &self,
        op: &str,
        args: Vec<Operand>,
        r#type: Option<&str>,
        nsw: bool,
    ) -> PyResult<Option<Value>> {
        edit(&self.block, |code, _| {
            let (op, given) = (op_named(op)?, r#type.map(type_named).transpose()?);
            let args = code.operands(op, &args, given)?;
            let ty = match (given, args.last()) {
                (Some(ty), _) => ty,
                _ if op.is_comparison() => Type::I32,
                (_, Some(&last)) if op.shape() != Shape::Convert => code.type_of(last),
                _ => {
                    return Err(error(format!(
                        "`{op}` needs its operands, and a conversion its `type`"
                    )));
                }
            };
            let new = ir::Instruction {
                no_signed_wrap: nsw,
                ..ir::Instruction::new(op, &args)
            };
            self.emit(code, Some(ty), new)
        })
    }

    #[pyo3(signature = (value, r#type, *, signed))]
    fn resize(&self, value: Value, r#type: &str, signed: bool) -> PyResult<Value> {
        edit(&self.block, |code, _| {
            let (value, ty) = (code.integer(&value)?, integer_type(r#type)?);
            let resized = self.open(code)?.resize(value, ty, signed);
            Ok(code.wrap(resized))
        })
    }

    fn load(&self, r#type: &str, address: Value) -> PyResult<Option<Value>> {
        edit(&self.block, |code, _| {
            let access = access(r#type)?;
            let new = ir::Instruction::new(Op::Load, &[code.get(&address)?]);
            self.emit(
                code,
                Some(access.ty.value_type()),
                new.with(Detail::Access(access)),
            )
        })
    }

    fn store(&self, r#type: &str, address: Value, value: Operand) -> PyResult<()> {
        edit(&self.block, |code, _| {
            let access = access(r#type)?;
            let args = [
                code.get(&address)?,
                code.typed(&value, access.ty.value_type())?,
            ];
            let new = ir::Instruction::new(Op::Store, &args).with(Detail::Access(access));
            self.emit(code, None, new).map(drop)
        })
    }

    #[pyo3(signature = (callee, args, *, result = None, fixed = None))]
    fn call(
        &self,
        callee: &str,
        args: Vec<Value>,
        result: Option<&str>,
        fixed: Option<usize>,
    ) -> PyResult<Option<Value>> {
        edit(&self.block, |code, _| {
            let (args, result) = (code.get_all(&args)?, result.map(type_named).transpose()?);
            let types = Vec::from_iter(args.iter().map(|&it| code.type_of(it)));
            let signature = Signature {
                fixed,
                ..Signature::scalars(&types, result)
            };
            let args = [&[code.address_of(Name::new(callee))], &args[..]].concat();
            let new = ir::Instruction::new(Op::Call, &args).with(Detail::Call(signature.into()));
            self.emit(code, result, new)
        })
    }

    #[pyo3(signature = (instruction, args = None))]
    fn copy(&self, instruction: Instruction, args: Option<Vec<Value>>) -> PyResult<Option<Value>> {
        edit(&self.block, |code, _| {
            let mut new = code[code.get(&instruction)?].clone();
            if let Some(args) = args {
                new.args = code.get_all(&args)?.into();
            }
            self.emit(code, new.result.map(|it| code.type_of(it)), new)
        })
    }

    #[allow(clippy::mutable_key_type, reason = "a handle is hashed by its address")]
    #[pyo3(signature = (polynomial, r#type, iterations = HashMap::new()))]
    fn expand(
        &self,
        polynomial: &Polynomial,
        r#type: &str,
        iterations: HashMap<Loop, Value>,
    ) -> PyResult<Value> {
        edit(&self.block, |code, _| {
            let (ty, mut given) = (integer_type(r#type)?, Vec::new());
            for factor in polynomial.polynomial.factors() {
                match factor {
                    Factor::Base(id) | Factor::Signed(id) | Factor::Unsigned(id) => {
                        code.get(&Value {
                            code: polynomial.code.clone(),
                            id,
                        })?;
                    }
                    Factor::Iteration(each) | Factor::Triangle(each) => {
                        let iteration = iterations.get(&polynomial.loop_of(each));
                        let lacking = || error("`iterations` lacks a loop of the polynomial");
                        given.push((each, code.integer(iteration.ok_or_else(lacking)?)?));
                    }
                }
            }
            let value =
                transform::expand(&mut self.open(code)?, &polynomial.polynomial, ty, &given);
            Ok(code.wrap(value))
        })
    }

    fn count_back_edges(&self, r#loop: Loop) -> PyResult<Value> {
        edit(&self.block, |code, _| {
            let count = TripCount::of(code, code.get(&r#loop)?);
            let count = count.ok_or_else(|| error("this loop has no trip count"))?;
            let value = count.expand_back_edges(&mut self.open(code)?);
            Ok(code.wrap(value))
        })
    }
}

fn integer_type(name: &str) -> PyResult<Type> {
    match type_named(name)? {
        ty if ty.is_int() => Ok(ty),
        ty => Err(error(format!("{ty} is no integer type"))),
    }
}
