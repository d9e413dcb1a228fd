//! The analyses of blocks, values and memory.
//!
//! Those that look at the whole function are kept until its next edit, so no answer is out of date.

use std::sync::Arc;

use callpipe::analysis::{
    Aliases, DemandedBits, Frequencies, KnownBitsMap, Liveness, Location, MemorySsa, MemoryState,
    PostDominators, Ranges,
};
use callpipe::ir::{self, Header};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::{Block, Function, Instruction, Point, Scope, Value, try_read};
use crate::errors::error;

self_cell::self_cell!(
    struct OwnedAliases {
        owner: Arc<Header>,
        #[covariant]
        dependent: Aliases,
    }
);

#[derive(Default)]
pub(super) struct Cache {
    /// That of the function when it was last found valid.
    revision: Option<u64>,
    aliases: Option<OwnedAliases>,
    post_dominators: Option<PostDominators>,
    frequencies: Option<Frequencies>,
    liveness: Option<Liveness>,
    known_bits: Option<KnownBitsMap>,
    demanded_bits: Option<DemandedBits>,
}

impl Scope<'_> {
    fn cache(&mut self) -> PyResult<(&ir::Function, &mut Cache)> {
        let revision = Some(self.revision());
        if self.state.analyses.revision != revision {
            self.check()?;
            self.state.analyses = Cache {
                revision,
                ..Cache::default()
            };
        }
        Ok((&self.state.function, &mut self.state.analyses))
    }

    pub(super) fn with_aliases<T>(
        &mut self,
        ask: impl FnOnce(&ir::Function, &Aliases) -> T,
    ) -> PyResult<T> {
        let header = self.state.header.clone();
        let (code, cache) = self.cache()?;
        let find = || OwnedAliases::new(header, |header| Aliases::new(code, header));
        Ok(ask(
            code,
            cache.aliases.get_or_insert_with(find).borrow_dependent(),
        ))
    }

    fn post_dominators(&mut self) -> PyResult<&PostDominators> {
        let (code, cache) = self.cache()?;
        Ok(cache
            .post_dominators
            .get_or_insert_with(|| PostDominators::new(code)))
    }

    fn frequencies(&mut self) -> PyResult<&Frequencies> {
        let (code, cache) = self.cache()?;
        Ok(cache
            .frequencies
            .get_or_insert_with(|| Frequencies::new(code)))
    }
}

#[pymethods]
impl Block {
    fn dominates(&self, other: Block) -> PyResult<bool> {
        (self.code).read(|code| {
            Ok(code
                .dominators()
                .dominates(code.reachable(self)?, code.reachable(&other)?))
        })
    }

    fn immediate_dominator(&self) -> PyResult<Option<Block>> {
        (self.code).read(|code| Ok(code.wrap_some(code.dominators().parent(code.reachable(self)?))))
    }

    fn post_dominates(&self, other: Block) -> PyResult<bool> {
        self.code.read(|code| {
            let (block, other) = (code.reachable(self)?, code.reachable(&other)?);
            Ok(code.post_dominators()?.post_dominates(block, other))
        })
    }

    fn frequency(&self) -> PyResult<f32> {
        self.code.read(|code| {
            let block = code.reachable(self)?;
            Ok(code.frequencies()?.of(block))
        })
    }

    fn profiled_runs(&self) -> PyResult<Option<f32>> {
        self.code.read(|code| {
            let block = code.reachable(self)?;
            Ok(code.frequencies()?.runs(block))
        })
    }

    fn live_in(&self) -> PyResult<Vec<Value>> {
        self.code.read(|code| {
            let block = code.reachable(self)?;
            let (function, cache) = code.cache()?;
            let live = cache
                .liveness
                .get_or_insert_with(|| Liveness::new(function))
                .live_in(block)
                .to_vec();
            Ok(code.wrap_all(live))
        })
    }
}

#[pymethods]
impl Value {
    #[pyo3(signature = (block, *, signed = true))]
    fn range_in(&self, block: Block, signed: bool) -> PyResult<Option<(i128, i128)>> {
        try_read(self, |code, value| {
            let range = Ranges::in_block(code, code.reachable(&block)?).of(code, value);
            Ok(range.map(|range| {
                if signed {
                    range.signed()
                } else {
                    range.unsigned()
                }
            }))
        })
    }

    fn possible_ones(&self) -> PyResult<u128> {
        self.code.read(|code| {
            let value = code.integer(self)?;
            let (code, cache) = code.cache()?;
            Ok(cache
                .known_bits
                .get_or_insert_with(|| KnownBitsMap::new(code))
                .of(code, value)
                .max())
        })
    }

    fn demanded_bits(&self) -> PyResult<u128> {
        self.code.read(|code| {
            let value = code.integer(self)?;
            let (code, cache) = code.cache()?;
            let bits = cache
                .demanded_bits
                .get_or_insert_with(|| DemandedBits::new(code))
                .of(value);
            // Bit 63 stands for all above it too.
            Ok(code.type_of(value).unsigned((bits as i64).into()))
        })
    }
}

#[pymethods]
impl Instruction {
    fn may_write(&self, access: Instruction) -> PyResult<bool> {
        // A write that moves may change the type of an object, so that is allowed for.
        self.ask(&access, |code, aliases, inst, place| {
            match code[access.id].op {
                ir::Op::Load => aliases.may_write(code, inst, &place),
                _ => aliases.may_write(code, inst, &place.for_reordering_writes()),
            }
        })
    }

    fn may_read(&self, access: Instruction) -> PyResult<bool> {
        self.ask(&access, |code, aliases, inst, place| {
            aliases.may_read(code, inst, &place.for_reordering_writes())
        })
    }

    fn is_same_place(&self, access: Instruction) -> PyResult<bool> {
        self.ask(&access, |code, aliases, inst, place| {
            aliases
                .location(code, inst)
                .is_some_and(|own| own.is_same(&place))
        })
    }

    fn is_always_valid(&self) -> PyResult<bool> {
        self.ask(self, |code, aliases, _, place| {
            aliases.is_always_valid(code, &place)
        })
    }

    fn may_stop(&self) -> PyResult<bool> {
        try_read(self, |code, inst| {
            code.with_aliases(|code, aliases| aliases.may_stop(code, inst))
        })
    }
}

impl Instruction {
    /// Asks the alias analysis about this instruction and the memory of `access`.
    fn ask(
        &self,
        access: &Instruction,
        question: impl FnOnce(&ir::Function, &Aliases, ir::Inst, Location) -> bool,
    ) -> PyResult<bool> {
        try_read(self, |code, inst| {
            let access = code.get(access)?;
            let answer = code.with_aliases(|code, aliases| {
                Some(question(
                    code,
                    aliases,
                    inst,
                    aliases.location(code, access)?,
                ))
            });
            answer?.ok_or_else(|| {
                error(format!(
                    "`{}` is no load, store, copy or fill",
                    code[access].op
                ))
            })
        })
    }
}

#[pymethods]
impl Function {
    fn clobbers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let clobbers = self.code.read(|code| {
            let found = code.with_aliases(clobbers)?.into_iter();
            Ok(Vec::from_iter(found.map(|(load, state)| match state {
                MemoryState::Def(inst) => (code.wrap(load), Point::Instruction(code.wrap(inst))),
                MemoryState::Phi(block) => (code.wrap(load), Point::Block(code.wrap(block))),
            })))
        });
        clobbers?.into_py_dict(py)
    }
}

/// Each plain load, with what may last have written its memory.
fn clobbers(code: &ir::Function, aliases: &Aliases) -> Vec<(ir::Inst, MemoryState)> {
    let (memory, mut found) = (MemorySsa::new(code, aliases), Vec::new());
    for &block in code.control_flow().reverse_postorder() {
        for &inst in memory.accesses(block) {
            if code[inst].op == ir::Op::Load
                && code[inst].access().is_some_and(|it| it.is_plain())
                && let Some(place) = aliases.location(code, inst)
            {
                found.push((inst, memory.clobber(code, &place, memory.before(inst))));
            }
        }
    }
    found
}
