//! What a pass asks of, and does to, its whole function.

use std::collections::HashSet;

use callpipe::engine::Name;
use callpipe::ir::{self, Attribute};
use callpipe::transform;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::{Block, Function, Instruction, Loop, Operand, Point, Scope, Value, type_named};
use crate::errors::error;

#[pymethods]
impl Function {
    #[getter]
    fn name(&self) -> PyResult<&'static str> {
        self.code.read(|code| Ok(code.name.as_str()))
    }

    #[getter]
    fn entry(&self) -> PyResult<Block> {
        self.code.read(|code| Ok(code.wrap(code.entry())))
    }

    #[getter]
    fn parameters(&self) -> PyResult<Vec<Value>> {
        self.code
            .read(|code| Ok(code.wrap_all(code.parameters(code.entry()).iter().copied())))
    }

    #[getter]
    fn blocks(&self) -> PyResult<Vec<Block>> {
        self.code
            .read(|code| Ok(code.wrap_all(code.blocks().iter().copied())))
    }

    #[getter]
    fn reverse_postorder(&self) -> PyResult<Vec<Block>> {
        self.code
            .read(|code| Ok(code.wrap_all(code.control_flow().reverse_postorder().iter().copied())))
    }

    #[getter]
    fn instructions(&self) -> PyResult<Vec<Instruction>> {
        self.code.read(|code| Ok(code.wrap_all(code.all_insts())))
    }

    #[getter]
    fn loops(&self) -> PyResult<Vec<Loop>> {
        self.code.read(|code| Ok(code.wrap_all(code.loops().all())))
    }

    #[getter]
    fn pointer_type(&self) -> PyResult<String> {
        self.code.read(|code| Ok(code.pointer_type().to_string()))
    }

    #[getter]
    fn registers(&self) -> PyResult<usize> {
        self.code.read(|code| Ok(code.state.costs.registers))
    }

    fn is_immediate(&self, number: i128) -> PyResult<bool> {
        self.code
            .read(|code| Ok(code.state.costs.is_immediate(number)))
    }

    fn attributes(&self, symbol: &str) -> PyResult<Vec<&'static str>> {
        self.code.read(|code| {
            let symbol = code.symbol(&code.state.header, Name::new(symbol));
            let all = symbol.map(|it| Vec::<Attribute>::from(it.attributes));
            Ok(all.into_iter().flatten().map(Attribute::name).collect())
        })
    }

    fn number(&self, r#type: &str, number: Operand) -> PyResult<Value> {
        self.code.read(|code| {
            let value = code.typed(&number, type_named(r#type)?)?;
            Ok(code.wrap(value))
        })
    }

    fn address_of(&self, symbol: &str) -> PyResult<Value> {
        self.code.read(|code| {
            let value = code.address_of(Name::new(symbol));
            Ok(code.wrap(value))
        })
    }

    fn add_block(&self) -> PyResult<Block> {
        self.code.edit(|code| {
            let block = code.add_block();
            Ok(code.wrap(block))
        })
    }

    fn remove_unreachable_blocks(&self) -> PyResult<()> {
        self.code.edit(|code| {
            code.remove_unreachable_blocks();
            Ok(())
        })
    }

    fn merge_blocks(&self) -> PyResult<usize> {
        self.code.edit(|code| {
            code.prepare_to_transform()?;
            Ok(transform::merge_blocks(code))
        })
    }

    #[pyo3(signature = (blocks, entries, kept = Vec::new()))]
    fn copy_blocks<'py>(
        &self,
        py: Python<'py>,
        blocks: Vec<Block>,
        entries: Vec<(Block, usize)>,
        kept: Vec<(Block, usize)>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let copies = self.code.edit(|code| {
            code.prepare_to_transform()?;
            let blocks = code.get_all(&blocks)?;
            code.check_can_copy(&blocks)?;
            let edges = |edges: &[(Block, usize)], are_inside: bool| {
                let each = edges.iter().map(|(from, edge)| {
                    let from = code.edge(from, *edge)?;
                    let to = code.terminator(from).edges[*edge].block;
                    match blocks.contains(&to) && blocks.contains(&from) == are_inside {
                        true => Ok((from, *edge, to)),
                        false => Err(error(
                            "an entry must lead into the blocks, and a kept edge join two of them",
                        )),
                    }
                });
                each.collect::<PyResult<Vec<_>>>()
            };
            let (entries, kept) = (edges(&entries, false)?, edges(&kept, true)?);
            let Some(&last) = blocks.last() else {
                return Ok(Vec::new());
            };
            let mut cloner = transform::Cloner::new(code, blocks.iter().copied());
            let copies = cloner.copy_all(&blocks, last);
            for (from, edge, to) in entries {
                cloner.terminator_mut(from).edges[edge].block = copies[&to];
            }
            for (from, edge, to) in kept {
                cloner.terminator_mut(copies[&from]).edges[edge].block = to;
            }
            cloner.finish();
            Ok(code.wrap_copies(copies))
        });
        copies?.into_py_dict(py)
    }

    fn verify(&self) -> PyResult<()> {
        self.code.read(|code| code.check())
    }

    #[pyo3(signature = (counter, amount = 1))]
    fn count(&self, counter: &str, amount: u32) -> PyResult<()> {
        self.code.read(|code| {
            code.state
                .counters
                .add(Name::new(counter).as_str(), amount.into());
            Ok(())
        })
    }

    #[pyo3(signature = (at, message, counter = None))]
    fn remark(&self, at: Point, message: String, counter: Option<&str>) -> PyResult<()> {
        self.code.read(|code| {
            let origin = match &at {
                Point::Instruction(inst) => code[code.get(inst)?].origin,
                Point::Block(block) => code.terminator(code.get(block)?).origin,
            };
            code.changed(origin, counter, message);
            Ok(())
        })
    }

    fn __str__(&self) -> PyResult<String> {
        self.code.read(|code| Ok(code.to_string()))
    }

    fn __repr__(&self) -> String {
        format!("<Function {}>", self.name().unwrap_or("(stale)"))
    }

    fn _repr_html_<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("callpipe._display")?
            .call_method1("preformatted", (self.__str__()?,))
    }
}

impl Scope<'_> {
    /// Every transform takes valid SSA form with no unreachable block.
    pub(super) fn prepare_to_transform(&mut self) -> PyResult<()> {
        self.remove_unreachable_blocks();
        self.check()
    }

    pub(super) fn check_can_copy(&self, blocks: &[ir::Block]) -> PyResult<()> {
        let distinct = HashSet::<_>::from_iter(blocks);
        if distinct.len() < blocks.len() {
            return Err(error("a block is listed twice"));
        }
        match blocks
            .iter()
            .all(|&it| it != self.entry() && transform::can_clone(self, it))
        {
            true => Ok(()),
            false => Err(error(
                "one of the blocks cannot be copied; ask `can_copy` first",
            )),
        }
    }

    /// In the order in which the copies were made, so that a pass does the same in every run.
    pub(super) fn wrap_copies(&self, copies: transform::BlockMap) -> Vec<(Block, Block)> {
        let mut copies = Vec::from_iter(copies);
        copies.sort_by_key(|&(_, new)| new);
        (copies.into_iter())
            .map(|(old, new)| (self.wrap(old), self.wrap(new)))
            .collect()
    }
}
