//! Loops, with their analyses and transforms.

use std::sync::Arc;

use callpipe::analysis::{self, Dependence, Factor, Loops, ScalarEvolution};
use callpipe::ir::Op;
use callpipe::transform;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::{
    Block, Code, Instruction, Loop, Operand, Scope, Value, describe, edit, read, try_read,
};
use crate::errors::error;

#[pymethods]
impl Loop {
    #[getter]
    fn header(&self) -> PyResult<Block> {
        read(self, |code, _| code.wrap(self.head))
    }

    #[getter]
    fn blocks(&self) -> PyResult<Vec<Block>> {
        read(self, |code, each| {
            code.wrap_all(code.loops().blocks(each).iter().copied())
        })
    }

    #[getter]
    fn instructions(&self) -> PyResult<Vec<Instruction>> {
        read(self, |code, each| code.wrap_all(code.loop_insts(each)))
    }

    #[getter]
    fn parent(&self) -> PyResult<Option<Loop>> {
        read(self, |code, each| code.wrap_some(code.loops().parent(each)))
    }

    #[getter]
    fn depth(&self) -> PyResult<u32> {
        read(self, |code, _| code.loops().depth(self.head))
    }

    #[getter]
    fn is_innermost(&self) -> PyResult<bool> {
        read(self, |code, each| code.loops().height(each) == 1)
    }

    #[getter]
    fn preheader(&self) -> PyResult<Option<Block>> {
        read(self, |code, each| code.wrap_some(code.preheader(each)))
    }

    #[getter]
    fn entries(&self) -> PyResult<Vec<(Block, u32)>> {
        read(self, |code, each| code.wrap_edges(code.entries(each)))
    }

    #[getter]
    fn back_edges(&self) -> PyResult<Vec<(Block, u32)>> {
        read(self, |code, each| code.wrap_edges(code.back_edges(each)))
    }

    #[getter]
    fn exits(&self) -> PyResult<Vec<(Block, u32)>> {
        read(self, |code, each| code.wrap_edges(code.exits(each)))
    }

    #[getter]
    fn size(&self) -> PyResult<usize> {
        read(self, |code, each| {
            code.state
                .costs
                .size_of_blocks(code, code.loops().blocks(each))
        })
    }

    #[getter]
    fn can_copy(&self) -> PyResult<bool> {
        read(self, |code, each| {
            code.check_can_copy(code.loops().blocks(each)).is_ok()
        })
    }

    #[getter]
    fn must_progress(&self) -> PyResult<bool> {
        read(self, |code, each| code.must_progress(each))
    }

    #[getter]
    fn is_removed(&self) -> PyResult<bool> {
        self.code.read(|code| Ok(code.get(self).is_err()))
    }

    fn __contains__(&self, block: Block) -> PyResult<bool> {
        try_read(self, |code, each| {
            Ok(code.loops().contains(each, code.get(&block)?))
        })
    }

    fn is_invariant(&self, value: Value) -> PyResult<bool> {
        try_read(self, |code, each| {
            Ok(code.is_invariant(each, code.get(&value)?))
        })
    }

    fn is_live_out(&self, value: Value) -> PyResult<bool> {
        try_read(self, |code, each| {
            Ok(code.is_live_out(each, code.get(&value)?))
        })
    }

    fn induction_variables(&self) -> PyResult<Vec<InductionVariable>> {
        read(self, |code, each| {
            let all = analysis::InductionVariable::all_of(code, each);
            all.iter()
                .map(|it| InductionVariable::new(code, it))
                .collect()
        })
    }

    fn trip_count(&self) -> PyResult<Option<TripCount>> {
        read(self, |code, each| {
            let count = analysis::TripCount::of(code, each)?;
            let ty = code.type_of(count.variable.value);
            let bound = count.test.bound.to_value(code, ty);
            Some(TripCount {
                variable: InductionVariable::new(code, &count.variable),
                op: count.test.op.name(),
                bound: code.wrap(bound),
                tests_next: count.test.tests_next,
                is_exact: count.is_exact,
                back_edges: count.constant_back_edges(code),
            })
        })
    }

    #[pyo3(signature = (value, *, is_address = false))]
    fn evolution(&self, value: Value, is_address: bool) -> PyResult<Option<Polynomial>> {
        try_read(self, |code, each| {
            let (evolution, value) = (ScalarEvolution::new(code, each), code.integer(&value)?);
            let found = if is_address {
                evolution.of_address(value)
            } else {
                evolution.of(value)
            };
            Ok(found.map(|polynomial| Polynomial {
                code: self.code.clone(),
                loops: code.loops(),
                polynomial,
            }))
        })
    }

    fn stride(&self, address: Value) -> PyResult<Option<i128>> {
        try_read(self, |code, each| {
            Ok(ScalarEvolution::new(code, each).stride(code.integer(&address)?, each))
        })
    }

    fn dependences(&self) -> PyResult<Option<Vec<(Instruction, Instruction, String)>>> {
        try_read(self, |code, each| {
            let all = code.with_aliases(|code, aliases| Dependence::all_in(code, aliases, each))?;
            let row = |it: Dependence| {
                let directions = it.directions.iter().map(ToString::to_string).collect();
                (code.wrap(it.source), code.wrap(it.sink), directions)
            };
            Ok(all.map(|all| all.into_iter().map(row).collect()))
        })
    }

    fn add_preheader(&self) -> PyResult<Block> {
        edit(self, |code, each| {
            let preheader = transform::add_preheader(code, each);
            Ok(code.wrap(preheader))
        })
    }

    #[pyo3(signature = (start, step, *, is_address = false))]
    fn add_induction_variable(
        &self,
        start: Value,
        step: Operand,
        is_address: bool,
    ) -> PyResult<(Value, Value)> {
        edit(self, |code, each| {
            let start = code.integer(&start)?;
            let step = code.typed(&step, code.type_of(start))?;
            let op = if is_address { Op::PtrAdd } else { Op::Add };
            let (value, next) =
                transform::add_induction_variable(code, each, start, |at, value| {
                    at.binary(op, value, step)
                });
            Ok((code.wrap(value), code.wrap(next)))
        })
    }

    fn close(&self) -> PyResult<Vec<Block>> {
        self.transform(|code, each| {
            let exits = transform::close_loop(code, each);
            Ok(code.wrap_all(exits))
        })
    }

    fn version<'py>(&self, py: Python<'py>, condition: Value) -> PyResult<Bound<'py, PyDict>> {
        let copies = self.transform(|code, each| {
            let condition = code.integer(&condition)?;
            code.check_can_copy(code.loops().blocks(each))?;
            let comes_first =
                |home| home != self.head && code.dominators().dominates(home, self.head);
            if !code.defining_block(condition).is_none_or(comes_first) {
                return Err(error("the condition must be known before the loop"));
            }
            let copies = transform::version_loop(code, each, |_| condition);
            Ok(code.wrap_copies(copies))
        });
        copies?.into_py_dict(py)
    }

    fn __repr__(&self) -> String {
        describe(self, "Loop", |names, _| names.block_name(self.head))
    }
}

impl Loop {
    fn transform<T>(
        &self,
        work: impl FnOnce(&mut Scope, analysis::Loop) -> PyResult<T>,
    ) -> PyResult<T> {
        self.code.edit(|code| code.prepare_to_transform())?;
        edit(self, work)
    }
}

/// A parameter of a loop's header that moves by a constant step.
#[pyclass(frozen, get_all, skip_from_py_object, module = "callpipe")]
#[derive(Clone)]
pub(super) struct InductionVariable {
    value: Value,
    start: Value,
    step: i128,
    next: Value,
}

impl InductionVariable {
    fn new(code: &Scope, found: &analysis::InductionVariable) -> Self {
        let [value, start, next] = [found.value, found.start, found.next].map(|it| code.wrap(it));
        Self {
            value,
            start,
            step: found.step,
            next,
        }
    }
}

/// How often a loop goes round.
#[pyclass(frozen, get_all, module = "callpipe")]
pub(super) struct TripCount {
    variable: InductionVariable,
    op: &'static str,
    bound: Value,
    tests_next: bool,
    is_exact: bool,
    back_edges: Option<u64>,
}

/// The scalar evolution of a value.
#[pyclass(frozen, module = "callpipe")]
pub(super) struct Polynomial {
    pub code: Code,
    /// The loops as they were numbered when it was found.
    loops: Arc<Loops>,
    pub polynomial: analysis::Polynomial,
}

#[derive(IntoPyObject)]
enum Unknown {
    Value(Value),
    Loop(Loop),
}

impl Polynomial {
    pub fn loop_of(&self, each: analysis::Loop) -> Loop {
        Loop {
            code: self.code.clone(),
            head: self.loops.header(each),
        }
    }

    fn factor(&self, factor: Factor) -> (&'static str, Unknown) {
        let value = |id| {
            Unknown::Value(Value {
                code: self.code.clone(),
                id,
            })
        };
        match factor {
            Factor::Base(id) => ("base", value(id)),
            Factor::Signed(id) => ("signed", value(id)),
            Factor::Unsigned(id) => ("unsigned", value(id)),
            Factor::Iteration(each) => ("iteration", Unknown::Loop(self.loop_of(each))),
            Factor::Triangle(each) => ("triangle", Unknown::Loop(self.loop_of(each))),
        }
    }
}

#[pymethods]
impl Polynomial {
    #[getter]
    fn terms(&self) -> Vec<(i128, Vec<(&'static str, Unknown)>)> {
        let terms = self.polynomial.terms().iter();
        terms
            .map(|it| {
                (
                    it.coefficient,
                    it.factors.iter().map(|&it| self.factor(it)).collect(),
                )
            })
            .collect()
    }
}
