//! Blocks, their terminators and their edges.

use callpipe::ir::{self, Edge, Exit, Terminator};
use callpipe::transform::can_clone;
use pyo3::prelude::*;

use super::builder::Builder;
use super::{
    Block, EXITS, Instruction, Loop, Operand, Scope, Value, describe, edit, exit_index, read,
    try_read, type_named,
};
use crate::errors::error;

#[pymethods]
impl Block {
    #[getter]
    fn parameters(&self) -> PyResult<Vec<Value>> {
        read(self, |code, block| {
            code.wrap_all(code.parameters(block).iter().copied())
        })
    }

    #[getter]
    fn instructions(&self) -> PyResult<Vec<Instruction>> {
        read(self, |code, block| code.wrap_all(code.insts(block)))
    }

    #[getter]
    fn exit(&self) -> PyResult<&'static str> {
        read(self, |code, block| {
            EXITS[exit_index(&code.terminator(block).exit)]
        })
    }

    #[getter]
    fn operand(&self) -> PyResult<Option<Value>> {
        read(self, |code, block| {
            code.wrap_some(code.terminator(block).operand)
        })
    }

    #[getter]
    fn condition(&self) -> PyResult<Option<Value>> {
        read(self, |code, block| {
            code.wrap_some(code.terminator(block).condition())
        })
    }

    #[getter]
    fn cases(&self) -> PyResult<Vec<(i64, i64, usize)>> {
        read(self, |code, block| match &code.terminator(block).exit {
            Exit::Switch(cases) => cases.iter().map(|it| (it.low, it.high, it.edge)).collect(),
            _ => Vec::new(),
        })
    }

    #[getter]
    fn successors(&self) -> PyResult<Vec<Block>> {
        read(self, |code, block| {
            code.wrap_all(code.terminator(block).successors())
        })
    }

    #[getter]
    fn predecessors(&self) -> PyResult<Vec<(Block, u32)>> {
        read(self, |code, block| {
            code.wrap_edges(code.control_flow().predecessors(block).iter().copied())
        })
    }

    #[getter]
    fn r#loop(&self) -> PyResult<Option<Loop>> {
        read(self, |code, block| {
            code.wrap_some(code.loops().innermost(block))
        })
    }

    #[getter]
    fn size(&self) -> PyResult<usize> {
        read(self, |code, block| {
            code.state.costs.size_of_blocks(code, &[block])
        })
    }

    #[getter]
    fn can_copy(&self) -> PyResult<bool> {
        read(self, |code, block| {
            block != code.entry() && can_clone(code, block)
        })
    }

    #[getter]
    fn is_removed(&self) -> PyResult<bool> {
        self.code.read(|code| Ok(code.get(self).is_err()))
    }

    fn edge_args(&self, edge: usize) -> PyResult<Vec<Value>> {
        try_read(self, |code, _| {
            let args = &code.terminator(code.edge(self, edge)?).edges[edge].args;
            Ok(code.wrap_all(args.iter().copied()))
        })
    }

    fn at_end(&self) -> PyResult<Builder> {
        edit(self, |code, block| {
            Ok(Builder::at(
                code,
                block,
                None,
                code.terminator(block).origin,
            ))
        })
    }

    fn add_parameter(&self, r#type: &str) -> PyResult<Value> {
        edit(self, |code, block| {
            let value = code.add_parameter(block, type_named(r#type)?);
            Ok(code.wrap(value))
        })
    }

    fn set_operand(&self, value: Operand) -> PyResult<()> {
        edit(self, |code, block| {
            let old = code.terminator(block).operand;
            let ty = code.type_of(old.ok_or_else(|| error("this terminator has no operand"))?);
            let value = match (&value, &code.terminator(block).exit) {
                (Operand::Value(value), Exit::Branch { .. }) => code.integer(value)?,
                _ => code.typed(&value, ty)?,
            };
            code.set_operand(block, value);
            Ok(())
        })
    }

    fn always_take(&self, edge: usize) -> PyResult<()> {
        edit(self, |code, block| {
            code.edge(self, edge)?;
            code.terminator_mut(block).always_take(edge);
            Ok(())
        })
    }

    #[pyo3(signature = (edge, to, args = Vec::new()))]
    fn redirect(&self, edge: usize, to: Block, args: Vec<Operand>) -> PyResult<()> {
        edit(self, |code, block| {
            code.edge(self, edge)?;
            let to = code.edge_to(&to, &args)?;
            code.redirect(block, edge, to);
            Ok(())
        })
    }

    fn split_edge(&self, edge: usize) -> PyResult<Block> {
        edit(self, |code, block| {
            code.edge(self, edge)?;
            let between = code.split_edge(block, edge);
            Ok(code.wrap(between))
        })
    }

    #[pyo3(signature = (to, args = Vec::new()))]
    fn jump(&self, to: Block, args: Vec<Operand>) -> PyResult<()> {
        self.end_with(|code| Ok(Terminator::jump(code.edge_to(&to, &args)?)))
    }

    #[pyo3(signature = (condition, if_true, if_false, true_args = Vec::new(), false_args = Vec::new()))]
    fn branch(
        &self,
        condition: Value,
        if_true: Block,
        if_false: Block,
        true_args: Vec<Operand>,
        false_args: Vec<Operand>,
    ) -> PyResult<()> {
        self.end_with(|code| {
            let (yes, no) = (
                code.edge_to(&if_true, &true_args)?,
                code.edge_to(&if_false, &false_args)?,
            );
            Ok(Terminator::branch(code.integer(&condition)?, yes, no))
        })
    }

    #[pyo3(signature = (value = None))]
    fn ret(&self, value: Option<Operand>) -> PyResult<()> {
        self.end_with(|code| match (value, code.signature().result) {
            (Some(value), Some(ty)) => Ok(Terminator::ret(Some(code.typed(&value, ty)?))),
            (None, None) => Ok(Terminator::ret(None)),
            (None, Some(ty)) => Err(error(format!("the function returns an {ty}"))),
            (Some(_), None) => Err(error("the function returns nothing")),
        })
    }

    fn trap(&self) -> PyResult<()> {
        self.end_with(|_| Ok(Terminator::trap()))
    }

    fn __repr__(&self) -> String {
        describe(self, "Block", |names, block| names.block_name(block))
    }
}

impl Block {
    fn end_with(&self, make: impl FnOnce(&mut Scope) -> PyResult<Terminator>) -> PyResult<()> {
        edit(self, |code, block| {
            let terminator = make(code)?.at(code.terminator(block).origin);
            code.set_terminator(block, terminator);
            Ok(())
        })
    }
}

impl Scope<'_> {
    fn edge_to(&mut self, to: &Block, args: &[Operand]) -> PyResult<Edge> {
        let to = self.get(to)?;
        let parameters = self.parameters(to).to_vec();
        if to == self.entry() {
            return Err(error("no edge may lead to the entry block"));
        } else if args.len() != parameters.len() {
            let (wanted, given) = (parameters.len(), args.len());
            return Err(error(format!(
                "the block has {wanted} parameters, but the edge {given} arguments"
            )));
        }
        let args = args
            .iter()
            .zip(parameters)
            .map(|(arg, it)| self.typed(arg, self.type_of(it)));
        Ok(Edge::new(to, args.collect::<PyResult<Vec<ir::Value>>>()?))
    }
}
