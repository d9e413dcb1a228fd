//! The `regalloc-fast` pass: registers in one sweep, with no liveness analysis.
//!
//! The busiest values that outlive a block each get a callee-saved register for the whole function
//! (see `homes`). Every other value borrows a caller-saved register while it is needed. One that
//! outlives its block is stored whenever it is set, so nothing has to be agreed across edges; one
//! that does not is stored only if a call or a shortage takes its register.

use callpipe_core::{About, Context, Error, FunctionPass, Origin, Registration, Result, register};
use callpipe_ir::SSA;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::homes::{Facts, survey};
use super::moves::in_safe_order;
use crate::{
    ALLOCATED, Backend, BackendService, Class, Function, Header, Instruction, Kind, Module,
    Register, RegisterSet, Role, Slot,
};

struct RegallocFast;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Options {
    /// A value that outlives its block gets a callee-saved register only if it is mentioned this
    /// often. Each loop around a mention makes it count four times as much.
    min_uses: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self { min_uses: 3 }
    }
}

register!(Registration::function_pass::<RegallocFast>());

impl FunctionPass for RegallocFast {
    const ABOUT: About = About::new(
        "regalloc-fast",
        "Local register allocation, in one sweep and without liveness analysis",
    )
    .forbids(&[ALLOCATED])
    .provides(&[ALLOCATED])
    .removes(&[SSA]);
    type On = Module;
    type Options = Options;

    fn run(
        function: &mut Function,
        header: &Header,
        options: &Options,
        cx: &Context,
    ) -> Result<()> {
        allocate(
            function,
            BackendService::of(header.target_of(function.name, cx.target())?)?,
            options,
            cx,
        )
    }
}

pub(super) fn allocate(
    function: &mut Function,
    backend: &dyn Backend,
    options: &Options,
    cx: &Context,
) -> Result<()> {
    let slots_before = function.slots.len();
    replace_parameters_with_moves(function);
    let registers = backend.registers();
    let of_class = |class| {
        registers
            .caller_saved
            .iter()
            .copied()
            .filter(|register| register.class() == class)
            .collect()
    };
    let mut allocator = Allocator {
        facts: survey(function, registers, options.min_uses),
        states: vec![State::default(); function.register_bound()],
        function,
        backend,
        pools: [of_class(Class::Int), of_class(Class::Float)],
        holders: [None; Register::REAL_COUNT],
        occupied: RegisterSet::default(),
        position: 0,
        origin: Origin::NONE,
        out: Vec::new(),
    };
    for block in allocator.function.blocks.keys() {
        let mut old = std::mem::take(&mut allocator.function[block].instructions);
        allocator.out.reserve(old.len() + old.len() / 4);
        for instruction in old.drain(..) {
            allocator.instruction(instruction)?;
        }
        allocator.release_all();
        allocator.function[block].instructions = std::mem::replace(&mut allocator.out, old);
    }
    let kept = allocator.facts.iter().filter(|facts| facts.home.is_some());
    cx.count("in-callee-saved", kept.count());
    let spilled = function.slots.len() - slots_before;
    cx.count("spilled", spilled);
    if spilled > 0 {
        cx.remark(function.origin, || {
            format!("in `{}`, values spilled: {spilled}", function.name)
        });
    }
    function.skip_empty_blocks();
    Ok(())
}

/// Arguments go through temporaries, because an edge may swap two parameters.
fn replace_parameters_with_moves(function: &mut Function) {
    for block in function.blocks.keys() {
        let Some(edge) = function[block]
            .successors
            .first_mut()
            .filter(|edge| !edge.args.is_empty())
        else {
            continue;
        };
        let (args, target) = (std::mem::take(&mut edge.args), edge.block);
        let temporaries: Vec<_> = args
            .iter()
            .map(|arg| function.new_register(arg.class()))
            .collect();
        let parameters = function[target].parameters.clone();
        let instructions = &mut function[block].instructions;
        let jump = instructions.pop().expect("every block has a terminator");
        let moves = temporaries
            .iter()
            .zip(&args)
            .chain(parameters.iter().zip(&temporaries));
        instructions.extend(moves.map(|(&to, &from)| Instruction::copy(to, from).at(jump.origin)));
        instructions.push(jump);
    }
    for block in function.blocks.values_mut() {
        block.parameters.clear();
    }
}

/// Where a virtual register without a home is now.
#[derive(Clone, Copy, Default)]
struct State {
    register: Option<Register>,
    slot: Option<Slot>,
    /// Whether the register holds a value that the slot lacks.
    is_unsaved: bool,
}

struct Allocator<'a> {
    function: &'a mut Function,
    backend: &'a dyn Backend,
    facts: Vec<Facts>,
    states: Vec<State>,
    /// The caller-saved registers of each class.
    pools: [SmallVec<[Register; 24]>; 2],
    /// The virtual register that each real one holds.
    holders: [Option<Register>; Register::REAL_COUNT],
    occupied: RegisterSet,
    position: u32,
    origin: Origin,
    out: Vec<Instruction>,
}

impl Allocator<'_> {
    fn instruction(&mut self, mut instruction: Instruction) -> Result<()> {
        self.position += 1;
        self.origin = instruction.origin;
        let virtuals = SmallVec::<[_; 8]>::from_slice(&instruction.operands);
        let virtuals = || {
            virtuals
                .iter()
                .enumerate()
                .filter(|(_, operand)| operand.register().is_virtual())
        };
        // The registers that this instruction has claimed.
        let mut busy = RegisterSet::default();
        let takes_all = matches!(
            instruction.kind,
            Kind::Call | Kind::Return | Kind::Assembly | Kind::Arguments
        );
        if takes_all || virtuals().any(|(_, operand)| operand.fixed().is_some()) {
            busy = self.shuffle_inputs(&mut instruction, takes_all)?;
        } else {
            for (index, operand) in virtuals().filter(|(_, operand)| operand.is_use()) {
                let register = self.load(operand.register(), busy)?;
                instruction.operands[index].set_register(register);
                busy.insert(register);
            }
            for (_, operand) in virtuals().filter(|(_, operand)| operand.is_use()) {
                self.release_if_dead(operand.register());
            }
        }

        let is_simple = |role| role == Role::Def && instruction.kind != Kind::Assembly;
        let source =
            matches!(instruction.kind, Kind::Move | Kind::Split).then(|| instruction.register(1));
        let mut outputs = RegisterSet::default();
        let mut chosen = SmallVec::<[_; 4]>::new();
        for (index, operand) in virtuals().filter(|(_, operand)| !operand.is_use()) {
            let value = operand.register();
            self.release(value);
            let register = match (operand.fixed(), self.facts[value.index()].home) {
                (Some(fixed), _) => fixed,
                (None, Some(home)) if is_simple(operand.role()) => home,
                _ => self.borrow(
                    value,
                    source,
                    if is_simple(operand.role()) {
                        outputs
                    } else {
                        outputs.union(busy)
                    },
                )?,
            };
            outputs.insert(register);
            chosen.push((index, value, register));
        }
        for &(index, _, register) in &chosen {
            instruction.operands[index].set_register(register);
        }
        if instruction.kind != Kind::Undefined
            && source.is_none_or(|source| source != instruction.register(0))
        {
            self.out.push(instruction);
        }
        for (_, value, register) in chosen {
            self.define(value, register);
        }
        Ok(())
    }

    fn emit(&mut self, instruction: Instruction) {
        self.out.push(instruction.at(self.origin));
    }

    fn slot_of(&mut self, value: Register) -> Slot {
        let slot = &mut self.states[value.index()].slot;
        let bytes = self.function.bytes_of(value);
        *slot.get_or_insert_with(|| self.function.new_spill_slot_of(bytes))
    }

    fn is_dead(&self, value: Register) -> bool {
        self.facts[value.index()].last_position <= self.position
    }

    fn hold(&mut self, value: Register, register: Register) {
        self.states[value.index()].register = Some(register);
        self.holders[register.index()] = Some(value);
        self.occupied.insert(register);
    }

    fn release(&mut self, value: Register) {
        let state = &mut self.states[value.index()];
        state.is_unsaved = false;
        if let Some(register) = state.register.take() {
            self.holders[register.index()] = None;
            self.occupied.remove(register);
        }
    }

    fn release_if_dead(&mut self, value: Register) {
        if self.is_dead(value) {
            self.release(value);
        }
    }

    fn held(&self) -> impl Iterator<Item = Register> {
        (self.occupied.iter()).filter_map(|register| self.holders[register.index()])
    }

    fn release_all(&mut self) {
        for register in self.occupied.iter() {
            self.release(self.holders[register.index()].expect("it is occupied"));
        }
    }

    fn save(&mut self, value: Register) {
        let state = &mut self.states[value.index()];
        if let (Some(register), true) = (state.register, std::mem::take(&mut state.is_unsaved)) {
            let slot = self.slot_of(value);
            self.emit(self.backend.spill(register, slot, self.function));
        }
    }

    /// Notes that the instruction just emitted left `value` in `register`.
    fn define(&mut self, value: Register, register: Register) {
        let facts = self.facts[value.index()];
        match facts.home {
            Some(home) if home == register => {}
            Some(home) => self.emit(Instruction::copy(home, register)),
            None => {
                self.hold(value, register);
                self.states[value.index()].is_unsaved = true;
                if facts.outlives_block {
                    self.save(value);
                }
                self.release_if_dead(value);
            }
        }
    }

    /// The register that holds `value`, loading it if need be.
    fn load(&mut self, value: Register, busy: RegisterSet) -> Result<Register> {
        if let Some(register) = self.facts[value.index()]
            .home
            .or(self.states[value.index()].register)
        {
            return Ok(register);
        }
        let (register, slot) = (self.borrow(value, None, busy)?, self.slot_of(value));
        self.emit(self.backend.reload(register, slot, self.function));
        self.hold(value, register);
        Ok(register)
    }

    /// Frees a caller-saved register for `value` that is not in `busy`.
    fn borrow(
        &mut self,
        value: Register,
        wish: Option<Register>,
        busy: RegisterSet,
    ) -> Result<Register> {
        let pool = &self.pools[value.class() as usize];
        let unavailable = busy.union(self.occupied);
        let wishes = [wish, self.facts[value.index()].hint]
            .into_iter()
            .flatten()
            .filter(|wish| pool.contains(wish));
        if let Some(free) = wishes
            .chain(pool.iter().copied())
            .find(|&register| !unavailable.contains(register))
        {
            return Ok(free);
        }
        // Best to take from a value that is saved already, and then from the one needed longest.
        let holders = pool
            .iter()
            .filter(|&&register| !busy.contains(register))
            .filter_map(|&register| Some((register, self.holders[register.index()]?)));
        let victim = holders.max_by_key(|(_, held)| {
            (
                !self.states[held.index()].is_unsaved,
                self.facts[held.index()].last_position,
            )
        });
        let (register, held) = victim.ok_or_else(|| {
            Error::at(
                self.origin,
                "this `asm` needs more registers than there are",
            )
        })?;
        self.save(held);
        self.release(held);
        Ok(register)
    }

    /// Empties the registers that an instruction dictates for its operands, or if it `takes_all`
    /// every caller-saved one, and puts its inputs there. Returns the registers that it has claimed.
    fn shuffle_inputs(
        &mut self,
        instruction: &mut Instruction,
        takes_all: bool,
    ) -> Result<RegisterSet> {
        let mut busy = instruction.fixed_registers();
        let is_in_the_way = |&value: &Register| {
            let register = self.states[value.index()].register;
            takes_all || self.is_dead(value) || register.is_some_and(|own| busy.contains(own))
        };
        let evicted: SmallVec<[_; 16]> = self.held().filter(is_in_the_way).collect();
        for &value in &evicted {
            if instruction.kind != Kind::Return && !self.is_dead(value) {
                self.save(value);
            }
        }
        let locate = |value: Register| {
            self.facts[value.index()]
                .home
                .or(self.states[value.index()].register)
        };
        let inputs = instruction
            .operands
            .iter()
            .enumerate()
            .filter(|(_, operand)| operand.is_use() && operand.register().is_virtual());
        let inputs: SmallVec<[_; 8]> = inputs
            .map(|(index, &operand)| (index, operand, locate(operand.register())))
            .collect();
        for value in evicted {
            self.release(value);
        }

        if instruction.kind == Kind::Assembly {
            busy = busy.union(
                self.backend
                    .registers()
                    .clobbers(instruction, self.function),
            );
        }
        let (mut moves, mut loads) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 8]>::new());
        for (index, operand, source) in inputs {
            let value = operand.register();
            let register = match operand
                .fixed()
                .or(source.filter(|&source| !busy.contains(source)))
            {
                Some(register) => register,
                None => self.borrow(value, None, busy)?,
            };
            busy.insert(register);
            instruction.operands[index].set_register(register);
            match source {
                Some(source) => moves.push((register, source)),
                None => loads.push((register, value)),
            }
        }
        let scratch = &self.backend.registers().scratch;
        for (to, from) in in_safe_order(moves, |register: Register, _| {
            scratch[register.class() as usize][0]
        }) {
            self.emit(Instruction::copy(to, from));
        }
        for (register, value) in loads {
            let slot = self.slot_of(value);
            self.emit(self.backend.reload(register, slot, self.function));
        }
        Ok(busy)
    }
}
