//! Finds the IR that computations can stand for.
//!
//! A 64-bit register holds an `i32` sign-extended. So a computation on whole registers may also
//! serve for the same expression on `i32`s: as it is if it keeps that form, as `and` and the
//! comparisons do, or with an extension after it if only the low half is right, as with `add`.

use std::collections::HashMap;

use callpipe_core::Result;
use callpipe_ir::{Function, Inst, MemoryType, Op, Type, Value};
use smallvec::SmallVec;

use super::{Computation, IMMEDIATES};
use crate::form::{Expression, Kind, MOST_POSITIONS, Test};
use crate::tree::{Node, Search};
use crate::types::Assignment;

/// Types at which a computation may be used.
pub(super) struct Use {
    pub types: Assignment,
    /// Whether only the low half of the machine's result is right.
    pub needs_extension: bool,
}

impl Computation {
    /// Every use, the last of which has the machine's own types.
    pub(super) fn uses(&self, word: Type) -> Vec<Use> {
        let all = self.assignments(word);
        let usable = |&types: &Assignment| {
            let needs_extension = !agreement(&self.form.from, all.last()?, &types)?;
            Some(Use {
                types,
                needs_extension,
            })
        };
        all.iter().filter_map(usable).collect()
    }
}

/// Whether the value at the `machine`'s types is the sign extension of that at `types`. `false`
/// promises only its low half, and `None` nothing.
fn agreement(expression: &Expression, machine: &Assignment, types: &Assignment) -> Option<bool> {
    let op = match expression.kind {
        Kind::Operation { op, .. } if !expression.is_constant => op,
        _ => return (types[expression.ty].bits() <= machine[expression.ty].bits()).then_some(true),
    };
    let operands = expression.operands.iter();
    let each: SmallVec<[bool; 3]> = (operands.clone())
        .map(|operand| agreement(operand, machine, types))
        .collect::<Option<_>>()?;
    let all = !each.contains(&false);
    let is_same = (operands.chain([expression])).all(|part| machine[part.ty] == types[part.ty]);
    match op {
        _ if is_same || op.is_comparison() || op == Op::AShr => all.then_some(true),
        Op::And | Op::Or | Op::Xor => Some(all),
        Op::Select if each[0] => Some(all),
        Op::Add | Op::Sub | Op::Mul => Some(false),
        Op::Shl if each[1] => Some(false),
        Op::SExt8 | Op::SExt16 => Some(true),
        _ => None,
    }
}

/// Computations that are ready to be looked for.
#[derive(Default)]
pub struct Matcher {
    root: Node,
    patterns: Vec<Pattern>,
}

struct Pattern {
    computation: Computation,
    uses: Vec<Use>,
    access: Option<MemoryType>,
    /// For the values of the form's computed constants, an `imm` that gives them.
    immediates: HashMap<Vec<i128>, i32>,
}

/// A way to do an instruction of the IR with a computation.
pub struct Found {
    /// Which computation, in the order in which they were added.
    pub index: usize,
    /// The value for each register that it reads, and the type as which it reads it.
    pub registers: [Option<(Value, Type)>; 3],
    /// The value of `imm`.
    pub immediate: i32,
    /// The results of the other instructions that it does the work of, users first. The caller must
    /// see that a `load` among them may be moved.
    pub inner: SmallVec<[Value; 4]>,
    /// Whether the result must yet be sign-extended from 32 bits.
    pub needs_extension: bool,
}

impl Matcher {
    /// Adds a computation, for a machine whose registers have the type `word`.
    pub fn add(&mut self, computation: &Computation, word: Type) -> Result<()> {
        let access = computation.meaning(word)?.access.map(|access| access.ty);
        let uses = computation.uses(word);
        let machine = &uses[uses.len() - 1].types;
        let computed = computation.form.computed.iter();
        let constants = computed.map(|(_, constant)| computation.formula(constant, machine));
        let constants = constants.collect::<Result<Vec<_>>>()?;
        let mut candidates = vec![0];
        if computation.has_immediate() {
            candidates.extend((1..IMMEDIATES.end).chain(IMMEDIATES.start..0));
        }
        let mut immediates = HashMap::new();
        for immediate in candidates {
            let values = constants.iter().map(|it| it.value_with(immediate).into());
            immediates.entry(values.collect()).or_insert(immediate);
        }
        self.root.insert(&computation.form, self.patterns.len());
        self.patterns.push(Pattern {
            computation: computation.clone(),
            uses,
            access,
            immediates,
        });
        Ok(())
    }

    /// Every way to do `inst`. Its sums of addresses must be `add`s, as they are when instructions
    /// are selected.
    pub fn find(&self, function: &Function, inst: Inst) -> Vec<Found> {
        let (instruction, mut all) = (&function[inst], Vec::new());
        // A store has the type of what it stores.
        if let Some(outermost) = instruction.result.or(instruction.args.get(1).copied()) {
            let collect = |index: usize, values: &[Value; MOST_POSITIONS]| {
                all.extend(self.patterns[index].accept(index, function, inst, values));
                false
            };
            Search::new(function, [outermost; MOST_POSITIONS], collect).start(&self.root, inst);
        }
        all
    }
}

impl Pattern {
    fn accept(
        &self,
        index: usize,
        function: &Function,
        inst: Inst,
        values: &[Value],
    ) -> Option<Found> {
        let form = &self.computation.form;
        let placed = || form.pattern.iter().zip(values);
        let chosen = self.uses.iter().find(|it| {
            placed().all(|(&(_, class), &value)| it.types[class] == function.type_of(value))
        })?;
        let computed = form.computed.iter();
        let numbers = computed.map(|&(position, _)| function.as_number(values[position]));
        let immediate = *self.immediates.get(&numbers.collect::<Option<Vec<_>>>()?)?;

        let mut inner = SmallVec::new();
        for (position, (&(test, _), &value)) in placed().enumerate() {
            let Test::Operation { op, .. } = test else {
                continue;
            };
            let mut own = inst;
            if position > 0 {
                own = function.defining_inst(value)?;
                inner.push(value);
            }
            if let Some(access) = function[own].access() {
                let is_alike = |ty: MemoryType| {
                    ty == access.ty || op == Op::Store && ty.bytes() == access.ty.bytes()
                };
                if !access.is_plain() || !self.access.is_some_and(is_alike) {
                    return None;
                }
            }
        }
        let (machine, mut registers) = (&self.uses[self.uses.len() - 1].types, [None; 3]);
        for (name, &register) in form.names.iter().zip(&self.computation.registers) {
            registers[register] = Some((values[name.position], machine[name.ty]));
        }
        Some(Found {
            index,
            registers,
            immediate,
            inner,
            needs_extension: chosen.needs_extension,
        })
    }
}
