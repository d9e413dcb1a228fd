//! What one version of the function holds at some point, and how values are worked out from that.

use std::collections::BTreeMap;

use callpipe_interpret::isolated::Side;
use callpipe_ir::{Inst, Instruction, MemoryType, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::encoder::{Encoder, Region};
use crate::shape::{Point, Shape};
use crate::term::Term;
use crate::value::Symbolic;

#[derive(Clone, Default)]
pub struct State {
    /// The live values that have no [formula](Shape::formula), sorted.
    pub values: Vec<(Value, Symbolic)>,
    /// A region that is not here is unset.
    pub memories: BTreeMap<Region, Term>,
    /// The operands of the event at which it waits.
    pub operands: Vec<Symbolic>,
}

impl State {
    pub fn at_entry(version: Version) -> Self {
        let (function, encoder) = (version.shape.function, version.encoder);
        let parameters = function.parameters(function.entry()).iter().enumerate();
        let arguments: Vec<_> = parameters
            .map(|(position, &parameter)| (parameter, encoder.argument(version.side, position)))
            .collect();
        let memories = [(Region::Shared, encoder.first_memory())].into();
        Frame::new(
            version,
            State {
                memories,
                ..State::default()
            },
        )
        .state_at(
            Point {
                block: function.entry(),
                after: None,
            },
            &arguments,
        )
    }

    pub fn get(&self, value: Value) -> Option<Symbolic> {
        let index = self
            .values
            .binary_search_by_key(&value, |&(value, _)| value)
            .ok()?;
        Some(self.values[index].1)
    }

    /// Changes `value`, if it is live.
    pub fn set(&mut self, value: Value, new: Symbolic) {
        if let Ok(index) = self
            .values
            .binary_search_by_key(&value, |&(value, _)| value)
        {
            self.values[index].1 = new;
        }
    }

    pub fn memory(&self, region: Region) -> Term {
        self.memories.get(&region).copied().unwrap_or(Term::UNSET)
    }

    /// Becomes `other`, which is at the same point, where `condition` holds.
    pub fn merge(&mut self, encoder: &Encoder, condition: Term, other: &State) {
        let values = self
            .values
            .iter_mut()
            .map(|(_, value)| value)
            .chain(&mut self.operands);
        for (value, &then) in values.zip(
            other
                .values
                .iter()
                .map(|(_, value)| value)
                .chain(&other.operands),
        ) {
            *value = encoder.choose(condition, then, *value);
        }
        for &region in other.memories.keys() {
            self.memories.entry(region).or_insert(Term::UNSET);
        }
        for (&region, memory) in &mut self.memories {
            *memory = encoder.terms.ite(condition, other.memory(region), *memory);
        }
    }
}

/// One version of the function.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub side: Side,
    pub shape: &'a Shape<'a>,
    pub encoder: &'a Encoder<'a>,
}

/// A state while a block runs.
pub struct Frame<'a> {
    version: Version<'a>,
    pub state: State,
    /// What has been assigned, or worked out from a formula, since the state was taken.
    values: FxHashMap<Value, Symbolic>,
}

impl<'a> Frame<'a> {
    pub fn new(version: Version<'a>, state: State) -> Self {
        Self {
            version,
            state,
            values: FxHashMap::default(),
        }
    }

    pub fn set(&mut self, value: Value, new: Symbolic) {
        self.values.insert(value, new);
    }

    pub fn get(&mut self, value: Value) -> Symbolic {
        let Version {
            side,
            shape,
            encoder,
        } = self.version;
        if let Some(known) = self
            .values
            .get(&value)
            .copied()
            .or_else(|| self.state.get(value))
        {
            return known;
        }
        let ty = shape.function.type_of(value);
        let found = match (shape.function.as_constant(value), shape.formula(value)) {
            (Some(constant), _) => encoder.constant(side, ty, constant),
            (_, Some(inst)) => {
                let args = self.operands(inst);
                self.arithmetic(&shape.function[inst], &args)
            }
            _ => Symbolic::undefined(encoder.terms, ty.bits()),
        };
        self.values.insert(value, found);
        found
    }

    pub fn operands(&mut self, inst: Inst) -> SmallVec<[Symbolic; 4]> {
        let function = self.version.shape.function;
        function[inst]
            .args
            .iter()
            .map(|&arg| self.get(arg))
            .collect()
    }

    pub fn arithmetic(&self, instruction: &Instruction, args: &[Symbolic]) -> Symbolic {
        let last = instruction.args[args.len() - 1];
        let [from, to] = [last, instruction.result.unwrap_or(last)]
            .map(|value| self.version.shape.function.type_of(value));
        self.version
            .encoder
            .arithmetic(instruction, (from, to), args)
    }

    /// What the load `instruction` gives.
    pub fn load(&self, instruction: &Instruction, pointer: Symbolic) -> Symbolic {
        let (encoder, access) = (
            self.version.encoder,
            instruction.access().expect("it loads"),
        );
        let (region, tag) = encoder.place(pointer.provenance, Some(access));
        let memory = encoder.table(pointer).unwrap_or(self.state.memory(region));
        widen(
            encoder,
            encoder
                .terms
                .read(memory, pointer.bits, access.ty.bytes(), tag),
            access.ty,
        )
    }

    /// The state at `point`, where the values in `assigned` are set.
    pub fn state_at(&mut self, point: Point, assigned: &[(Value, Symbolic)]) -> State {
        let shape = self.version.shape;
        let live = shape.live(point);
        let values = live
            .iter()
            .filter(|&&value| shape.formula(value).is_none())
            .map(|&value| {
                let given = assigned.iter().find(|&&(parameter, _)| parameter == value);
                (
                    value,
                    given.map_or_else(|| self.get(value), |&(_, given)| given),
                )
            });
        State {
            values: values.collect(),
            memories: self.state.memories.clone(),
            operands: Vec::new(),
        }
    }
}

/// The value that a load makes of these bytes.
pub fn widen(encoder: &Encoder, bytes: Symbolic, ty: MemoryType) -> Symbolic {
    match ty {
        MemoryType::S8 | MemoryType::S16 => bytes.map(|bits| encoder.terms.sign_extend(bits, 32)),
        MemoryType::U8 | MemoryType::U16 => bytes.map(|bits| encoder.terms.zero_extend(bits, 32)),
        _ => bytes,
    }
}
