//! Where the variables of optimised code are, instruction by instruction.
//!
//! `select` turns the values that the IR has [followed](callpipe_ir::debug::Values) into virtual
//! registers. `regalloc` knows where each of those is while it is live, and a [`Tracker`] writes
//! that down beside the instructions. After its last use, a value is still shown for as long as
//! nothing overwrites it.

use callpipe_core::Origin;
use callpipe_ir::analysis::ControlFlow;
use callpipe_ir::debug::{Original, State};
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::liveness::live_out;
use crate::{Block, Function, Instruction, Kind, Register, RegisterFile, Slot};

/// The most locations that are noted for one function. Past that, variables are optimised out.
const MOST_NOTES: usize = 1 << 22;

/// Where a value is.
#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    /// In this register, which is a virtual one until `regalloc`.
    Register(Register),
    /// In this spill slot.
    Slot(Slot),
    /// Nowhere, but it is known.
    Number(i64),
}

/// A variable's location as an instruction starts.
#[derive(Clone, Copy, PartialEq)]
pub struct Note {
    /// The variable's key in the description of the source.
    pub key: u32,
    /// Where its value is.
    pub location: Location,
    /// Whether the instruction destroys that, perhaps before it ends, as a call does.
    pub is_overwritten: bool,
}

/// What a function's variables hold, unless they all stay in memory.
#[derive(Clone, Default)]
pub struct Variables {
    pub(crate) states: FxHashMap<Origin, State>,
    pub(crate) holders: FxHashMap<Original, Location>,
    /// The lists that [`Instruction::notes`] counts, from 1.
    pub(crate) notes: Vec<Vec<Note>>,
    /// After `frame`, where each slot is from the top of the frame.
    pub(crate) slot_offsets: SecondaryMap<Slot, i64>,
}

/// A place that holds the value of a virtual register.
type Held = (Register, Location);

pub(crate) struct Tracker<'a> {
    variables: Variables,
    registers: &'a RegisterFile,
    /// For each virtual register that matters, the one that it is a copy of, or else itself.
    sources: FxHashMap<Register, Register>,
    live_out: SecondaryMap<Block, SmallVec<[Register; 8]>>,
    /// For the block in hand: the registers that are set, each with the index of its last reader.
    live: Vec<(Register, usize)>,
    last_reads: FxHashMap<Register, usize>,
    held: Vec<Held>,
    inherited: FxHashMap<Block, Vec<Held>>,
    room: usize,
}

impl<'a> Tracker<'a> {
    /// `None` if there is nothing to track. Otherwise it holds the function's variables until it finishes.
    pub fn new(
        function: &mut Function,
        flow: &ControlFlow,
        registers: &'a RegisterFile,
    ) -> Option<Self> {
        let variables = *function.variables.take()?;
        let mut definitions = vec![0_u8; function.register_bound()];
        let parameters = function
            .blocks
            .values()
            .flat_map(|it| it.parameters.iter().copied());
        for defined in function
            .instructions()
            .flat_map(Instruction::defs)
            .chain(parameters)
        {
            definitions[defined.index()] = definitions[defined.index()].saturating_add(1);
        }
        let is_set_once =
            |register: Register| register.is_virtual() && definitions[register.index()] == 1;
        let mut sources =
            FxHashMap::from_iter(variables.holders.values().filter_map(|&it| match it {
                Location::Register(register) if is_set_once(register) => Some((register, register)),
                _ => None,
            }));
        for instruction in flow
            .reverse_postorder()
            .iter()
            .flat_map(|&it| &function[it].instructions)
        {
            if matches!(instruction.kind, Kind::Move | Kind::Split)
                && is_set_once(instruction.register(0))
                && let Some(&source) = sources.get(&instruction.register(1))
            {
                sources.insert(instruction.register(0), source);
            }
        }
        Some(Tracker {
            live_out: live_out(function, flow)?,
            variables,
            registers,
            sources,
            live: Vec::new(),
            last_reads: FxHashMap::default(),
            held: Vec::new(),
            inherited: FxHashMap::default(),
            room: MOST_NOTES,
        })
    }

    /// Comes before the block gets real registers.
    pub fn start_block(&mut self, function: &Function, block: Block) {
        let (data, mut set_here) = (&function[block], FxHashSet::default());
        self.last_reads.clear();
        for (index, instruction) in data.instructions.iter().enumerate() {
            self.last_reads
                .extend(instruction.uses().map(|used| (used, index)));
            set_here.extend(instruction.defs());
        }
        let passed = data.successors.iter().flat_map(|edge| &edge.args);
        self.last_reads.extend(
            passed
                .chain(&self.live_out[block])
                .map(|&it| (it, usize::MAX)),
        );
        self.last_reads
            .retain(|register, _| self.sources.contains_key(register));
        let live_in = self.last_reads.iter().filter(|it| !set_here.contains(it.0));
        self.live = Vec::from_iter(live_in.map(|(&register, &last)| (register, last)));
        self.held = self.inherited.remove(&block).unwrap_or_default();
    }

    /// Hands what is still in registers on to a block that only this one leads to.
    pub fn continue_into(&mut self, block: Block) {
        self.inherited.insert(block, self.held.clone());
    }

    /// Learns from the allocator where the live values are before the instruction with this index.
    pub fn before(&mut self, index: usize, locate: impl Fn(Register) -> [Option<Location>; 2]) {
        self.live.retain(|&(_, last)| last >= index);
        // Nothing tells a store to a slot from other instructions, so slots are asked for each time.
        self.held
            .retain(|held| matches!(held.1, Location::Register(_)));
        for &(register, _) in &self.live {
            for location in locate(register).into_iter().flatten() {
                let held = (self.sources[&register], location);
                if !self.held.contains(&held) {
                    self.held.push(held);
                }
            }
        }
    }

    /// Annotates the `code` that has been made of `original`. If that is a call, `saved_in` tells
    /// where a value has been put for the length of it.
    pub fn after(
        &mut self,
        original: &Instruction,
        code: &mut [Instruction],
        saved_in: impl Fn(Register) -> Option<Slot>,
    ) {
        let (is_call, mut has_run) = (original.kind == Kind::Call, false);
        for instruction in code {
            let is_original =
                (instruction.kind, instruction.opcode) == (original.kind, original.opcode);
            if is_original && is_call {
                let saved = self.live.iter().filter_map(|&(it, _)| {
                    Some((self.sources[&it], Location::Slot(saved_in(it)?)))
                });
                self.held.extend(saved);
            }
            // A result or a block's parameter may take over the slot of a value that dies here.
            let may_store =
                instruction.kind == Kind::Effect && !is_original && (has_run || !is_call);
            has_run |= is_original;
            self.note(instruction, may_store);
            let copied = (instruction.kind == Kind::Move)
                .then(|| Location::Register(instruction.register(1)));
            let copies = Vec::from_iter(
                self.held
                    .iter()
                    .filter(|it| Some(it.1) == copied)
                    .map(|it| it.0),
            );
            let held = std::mem::take(&mut self.held);
            let stays = |it: &Held| !self.overwrites(instruction, it.1, may_store);
            self.held = held.into_iter().filter(stays).collect();
            self.held.extend(
                copies
                    .into_iter()
                    .map(|it| (it, Location::Register(instruction.register(0)))),
            );
            if is_original && original.kind == Kind::Arguments {
                let pairs = original.defs().zip(instruction.defs());
                let received = pairs.filter_map(|(own, real)| {
                    Some((*self.sources.get(&own)?, Location::Register(real)))
                });
                self.held.extend(received);
            }
        }
        for defined in original.defs() {
            self.live
                .extend(self.last_reads.get(&defined).map(|&last| (defined, last)));
        }
    }

    fn overwrites(&self, instruction: &Instruction, location: Location, may_store: bool) -> bool {
        let Location::Register(register) = location else {
            return may_store || instruction.kind == Kind::Assembly;
        };
        instruction.defs().any(|defined| defined == register)
            || instruction.kind == Kind::Assembly
            || self
                .registers
                .scratch
                .iter()
                .any(|it| it.contains(&register))
            || instruction.kind == Kind::Call && !self.registers.callee_saved.contains(&register)
    }

    fn note(&mut self, instruction: &mut Instruction, may_store: bool) {
        let Some(state) = self
            .variables
            .states
            .get(&instruction.origin)
            .filter(|_| self.room > 0)
        else {
            return;
        };
        let note = |&(key, original): &(u32, Original)| {
            let register = match *self.variables.holders.get(&original)? {
                Location::Register(register) => *self.sources.get(&register)?,
                location => {
                    return Some(Note {
                        key,
                        location,
                        is_overwritten: false,
                    });
                }
            };
            // The epilogue will go before a return, and gives the caller its registers and its stack.
            let is_left = |location| match location {
                Location::Register(it) => !self.registers.callee_saved.contains(&it),
                _ => false,
            };
            let places = self.held.iter().filter(|it| it.0 == register);
            let places = places.filter(|it| instruction.kind != Kind::Return || is_left(it.1));
            let notes = places.map(|&(_, location)| Note {
                key,
                location,
                is_overwritten: self.overwrites(instruction, location, may_store),
            });
            notes.min_by_key(|note| note.is_overwritten)
        };
        let notes = Vec::from_iter(state.iter().filter_map(note));
        self.room = self.room.saturating_sub(state.len());
        if self.variables.notes.last() != Some(&notes) {
            self.variables.notes.push(notes);
        }
        instruction.notes = self.variables.notes.len() as u32;
    }

    pub fn finish(self, function: &mut Function) {
        function.variables = Some(Box::new(self.variables));
    }
}
