//! Puts real registers into the instructions, with the moves, loads and stores that they need.
//!
//! Within a block, nothing is loaded before it is needed: a web that a call overwrote comes back at
//! its next use, and a web without a register stays in a free one for as long as that is free,
//! also into a block that nothing else leads to. An input in memory is read from there if the
//! instruction can do so. If no register at all is free for one, another web lends its own.

use callpipe_core::Origin;
use callpipe_ir::analysis::ControlFlow;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assign::Assignment;
use super::split::Pieces;
use super::webs::Webs;
use crate::debug::{Location, Tracker};
use crate::regalloc::moves::{Moves, in_safe_order};
use crate::{
    Backend, Block, Class, Function, Instruction, Kind, Operand, Register, RegisterSet, Slot,
};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Register(Register),
    /// The slot of this web.
    Memory(usize),
    /// Nowhere: the instruction of this web makes it.
    Constant(usize),
    /// One of a few slots for breaking a cycle of moves, or for a web that lends its register.
    Spare(Class, usize),
}

/// A web that has a register and is also in memory, since a call in the block in hand.
struct Saved {
    web: usize,
    is_in_register: bool,
}

type Cached = SmallVec<[(usize, Register); 8]>;

struct Rewriter<'a> {
    function: &'a mut Function,
    webs: &'a Webs,
    assignment: &'a Assignment,
    pieces: &'a Pieces,
    /// The pieces that the block in hand lies in.
    current: &'a [u32],
    backend: &'a dyn Backend,
    /// The slot of each web.
    slots: Vec<Option<Slot>>,
    spare_slots: [Vec<Slot>; 2],
    saved: Vec<Saved>,
    /// Webs without a register that are in a free one for now.
    cached: Cached,
    position: u32,
    calls_passed: usize,
    origin: Origin,
    out: Vec<Instruction>,
}

pub fn rewrite(
    function: &mut Function,
    flow: &ControlFlow,
    webs: &Webs,
    assignment: &Assignment,
    pieces: &Pieces,
    backend: &dyn Backend,
) {
    let (slots, saved, cached, out) = (
        vec![None; webs.all.len()],
        Vec::new(),
        SmallVec::new(),
        Vec::new(),
    );
    let mut rewriter = Rewriter {
        function,
        webs,
        assignment,
        pieces,
        current: &[],
        backend,
        slots,
        spare_slots: Default::default(),
        saved,
        cached,
        position: 0,
        calls_passed: 0,
        origin: Origin::NONE,
        out,
    };
    let mut inherited = FxHashMap::<Block, Cached>::default();
    let mut tracker = Tracker::new(rewriter.function, flow, backend.registers());
    for block in rewriter.function.blocks.keys() {
        rewriter.cached = inherited.remove(&block).unwrap_or_default();
        rewriter.current = &pieces.in_block[block];
        rewriter.block(block, tracker.as_mut());
        if rewriter.cached.is_empty() && tracker.is_none() {
            continue;
        }
        let successors = rewriter.function[block].successors.iter();
        for edge in successors.filter(|edge| flow.predecessors(edge.block).len() == 1) {
            inherited.insert(edge.block, rewriter.cached.clone());
            if let Some(tracker) = &mut tracker
                && pieces.in_block[edge.block] == pieces.in_block[block]
            {
                tracker.continue_into(edge.block);
            }
        }
    }
    if !pieces.all.is_empty() {
        rewriter.connect_pieces();
    }
    if let Some(tracker) = tracker {
        tracker.finish(function);
    }
    for block in function.blocks.values_mut() {
        block.parameters.clear();
    }
}

impl Rewriter<'_> {
    fn block(&mut self, block: Block, mut tracker: Option<&mut Tracker>) {
        if let Some(tracker) = &mut tracker {
            tracker.start_block(self.function, block);
        }
        let mut old = std::mem::take(&mut self.function[block].instructions);
        let last_position = self.position + 2 * (old.len() as u32 - 1);
        for (index, instruction) in old.drain(..).enumerate() {
            self.origin = instruction.origin;
            let tracked = tracker.as_mut().map(|tracker| {
                tracker.before(index, |register| self.locations(register));
                (tracker, instruction.clone(), self.out.len())
            });
            if self.position == last_position {
                self.leave(block);
            }
            if self.is_plain(&instruction) {
                self.rename(instruction);
            } else {
                self.instruction(instruction);
            }
            if let Some((tracker, original, first)) = tracked {
                let saved = self.saved.iter().filter(|_| original.kind == Kind::Call);
                let saved =
                    Vec::from_iter(saved.filter_map(|it| Some((it.web, self.slots[it.web]?))));
                let slot_of = |register| {
                    saved
                        .iter()
                        .find(|it| it.0 == self.webs.index_of(register))
                        .map(|it| it.1)
                };
                tracker.after(&original, &mut self.out[first..], slot_of);
            }
            self.position += 2;
        }
        self.saved.clear();
        // Spare room in each of a million small blocks would outweigh the code itself.
        old.reserve_exact(self.out.len());
        old.append(&mut self.out);
        self.function[block].instructions = old;
    }

    /// Fills the register of each piece on the edges into its loop, and empties it on those out.
    fn connect_pieces(&mut self) {
        let pieces = self.pieces;
        let evicted: Vec<_> = (pieces.all.iter())
            .map(|piece| {
                (piece.evicts).then(|| self.function.new_spill_slot(piece.register.class()))
            })
            .collect();
        for from in self.function.blocks.keys() {
            self.origin = self.function[from].terminator().origin;
            for edge in 0..self.function[from].successors.len() {
                self.cross(from, self.function[from].successors[edge].block, &evicted);
                if self.out.is_empty() {
                    continue;
                }
                let block = match self.function[from].terminator().kind {
                    Kind::Jump => from,
                    _ => self.function.split_edge(from, edge),
                };
                let instructions = &mut self.function[block].instructions;
                let last = instructions.len() - 1;
                instructions.splice(last..last, self.out.drain(..));
            }
        }
    }

    /// Makes the code for one edge. `evicted` has the slot for what each piece evicts.
    fn cross(&mut self, from: Block, to: Block, evicted: &[Option<Slot>]) {
        let (pieces, start) = (self.pieces, self.pieces.spans[to].start);
        let only_in = |one: Block, other: Block| {
            (pieces.in_block[one].iter())
                .filter(move |index| !pieces.in_block[other].contains(index))
                .map(|&index| (&pieces.all[index as usize], evicted[index as usize]))
        };
        for (piece, slot) in only_in(from, to) {
            if piece.is_written
                && self.webs.all[piece.web].is_live_at(start)
                && let memory @ Place::Memory(_) = self.memory(piece.web)
            {
                self.emit_move(memory, Place::Register(piece.register));
            }
            if let Some(slot) = slot
                && self.assignment.occupied.at[start as usize].contains(piece.register)
            {
                let reload = self.backend.reload(piece.register, slot, self.function);
                self.out.push(reload.at(self.origin));
            }
        }
        for (piece, slot) in only_in(to, from) {
            if let Some(slot) = slot {
                let spill = self.backend.spill(piece.register, slot, self.function);
                self.out.push(spill.at(self.origin));
            }
            if self.webs.all[piece.web].is_live_at(start) {
                self.emit_move(Place::Register(piece.register), self.memory(piece.web));
            }
        }
    }

    /// Puts every web where the next block expects it.
    fn leave(&mut self, block: Block) {
        let mut moves = Moves::new();
        if let Some(edge) = self.function[block].successors.first_mut() {
            let (args, target) = (std::mem::take(&mut edge.args), edge.block);
            let pairs = self.function[target].parameters.iter().zip(args);
            let pairs = pairs
                .map(|(&parameter, arg)| (self.webs.index_of(parameter), self.webs.index_of(arg)));
            let pairs: SmallVec<[_; 8]> = pairs
                .filter(|&(to, from)| !self.is_in_place(to, from))
                .collect();
            moves.extend(
                pairs
                    .iter()
                    .map(|&(to, from)| (self.home(to), self.place(from))),
            );
            self.cached
                .retain(|&mut (web, _)| pairs.iter().all(|&(to, _)| to != web));
        }
        let (webs, after) = (self.webs, self.position + 1);
        let is_needed =
            |saved: &&Saved| !saved.is_in_register && webs.all[saved.web].is_live_at(after);
        moves.extend(
            self.saved
                .iter()
                .filter(is_needed)
                .map(|saved| (self.home(saved.web), self.memory(saved.web))),
        );
        self.saved
            .retain(|saved| !webs.all[saved.web].is_live_at(after));
        self.cached.retain(|&mut (_, register)| {
            moves.iter().all(|&(to, _)| to != Place::Register(register))
        });
        self.move_all(&mut moves);
    }

    /// Whether `instruction` needs nothing but its registers put in, as most do.
    fn is_plain(&self, instruction: &Instruction) -> bool {
        let is_at_home = |operand: &Operand| {
            !operand.register().is_virtual()
                || operand.fixed().is_none()
                    && self.assignment.registers[self.webs.index_of(operand.register())].is_some()
        };
        self.saved.is_empty()
            && self.cached.is_empty()
            && matches!(
                instruction.kind,
                Kind::Pure | Kind::Read | Kind::Effect | Kind::Jump | Kind::Branch
            )
            && instruction.operands.iter().all(is_at_home)
    }

    fn rename(&mut self, mut instruction: Instruction) {
        for operand in &mut instruction.operands {
            if operand.register().is_virtual()
                && let Some(home) =
                    self.assignment.registers[self.webs.index_of(operand.register())]
            {
                operand.set_register(home);
            }
        }
        self.out.push(instruction);
    }

    fn instruction(&mut self, mut instruction: Instruction) {
        let position = self.position as usize;
        self.cached.retain(|&mut (web, register)| {
            !self.assignment.occupied.at[position].contains(register)
                && self.webs.all[web].is_live_at(self.position)
        });
        let (kind, operands) = (instruction.kind, instruction.operands.clone());
        let virtuals = || {
            operands
                .iter()
                .copied()
                .enumerate()
                .filter(|(_, operand)| operand.register().is_virtual())
        };
        let web_of = |operand: Operand| self.webs.index_of(operand.register());
        let outputs: SmallVec<[_; 2]> = virtuals()
            .filter(|(_, operand)| !operand.is_use())
            .map(|(index, operand)| (index, operand.fixed(), web_of(operand)))
            .collect();
        let inputs: SmallVec<[_; 4]> = virtuals()
            .filter(|(_, operand)| operand.is_use())
            .map(|(index, operand)| (index, operand.fixed(), web_of(operand)))
            .collect();

        match (kind, &outputs[..], &inputs[..]) {
            (Kind::Undefined, &[(_, _, web)], _) => return self.forget_copies(web),
            (_, &[(_, _, web)], _) if matches!(self.home(web), Place::Constant(_)) => return,
            (Kind::Move | Kind::Split, &[(_, _, to)], &[(_, _, from)])
                if self.is_in_place(to, from) =>
            {
                return;
            }
            (Kind::Move | Kind::Split, &[(_, _, to)], &[(_, _, from)]) => {
                if self.home(to) != self.place(from) {
                    self.emit_move(self.home(to), self.place(from));
                }
                return self.forget_copies(to);
            }
            (Kind::Call, ..) => self.save_for_call(),
            _ => {}
        }

        let fixed: RegisterSet = inputs.iter().filter_map(|&(_, fixed, _)| fixed).collect();
        let dictates = matches!(kind, Kind::Call | Kind::Return | Kind::Assembly);
        let mut scratch = self
            .backend
            .registers()
            .scratch
            .each_ref()
            .map(|own| own.iter());
        let (mut read_in_place, mut loans) = (None, Moves::new());
        let mut moves = Moves::new();
        for &(index, fixed_one, web) in &inputs {
            let (source, class) = (self.place(web), self.webs.all[web].class);
            // Reaching a far slot may overwrite the second scratch register, so no reload may follow
            // the one into that.
            let left = &mut scratch[class as usize];
            let is_second = left.len() < self.backend.registers().scratch[class as usize].len();
            let is_last = inputs.last().is_some_and(|last| last.0 == index);
            let may_take_scratch = class != Class::Int || dictates || !is_second || is_last;
            let register = match (fixed_one, source, self.home(web)) {
                (Some(fixed), ..) => fixed,
                (_, Place::Register(register), _) if !fixed.contains(register) => register,
                (_, _, Place::Register(register)) if kind != Kind::Call => {
                    self.restore(web, register)
                }
                (_, Place::Memory(_), _)
                    if read_in_place.is_none()
                        && self.read_in_place(&instruction, index, web).is_some() =>
                {
                    read_in_place = Some((index, web));
                    continue;
                }
                _ => (!dictates)
                    .then(|| self.cache(web))
                    .flatten()
                    .or_else(|| may_take_scratch.then(|| left.next().copied())?)
                    .unwrap_or_else(|| self.borrow(class, &operands, &mut loans)),
            };
            instruction.operands[index].set_register(register);
            if source == Place::Register(register) {
                continue;
            } else if dictates {
                moves.push((Place::Register(register), source));
            } else {
                // A second mention of the web finds it in place.
                self.emit_move(Place::Register(register), source);
            }
        }
        self.move_all(&mut moves);
        if dictates {
            self.cached.clear();
        }
        if kind == Kind::Call {
            for saved in &mut self.saved {
                saved.is_in_register = false;
            }
        }

        for &(index, fixed, web) in &outputs {
            self.forget_copies(web);
            let register = match (fixed, self.home(web)) {
                (Some(register), _) | (_, Place::Register(register)) => register,
                _ => (!dictates).then(|| self.cache(web)).flatten().unwrap_or(
                    self.backend.registers().scratch[self.webs.all[web].class as usize][0],
                ),
            };
            instruction.operands[index].set_register(register);
            if self.webs.all[web].is_live_at(self.position + 2) {
                moves.push((self.home(web), Place::Register(register)));
            }
        }
        let folded =
            read_in_place.and_then(|(index, web)| self.read_in_place(&instruction, index, web));
        let mut instruction = folded.unwrap_or(instruction);
        if kind == Kind::Branch && !loans.is_empty() {
            self.out
                .push(self.backend.take_comparison(&mut instruction));
            self.move_all(&mut loans);
        }
        self.out.push(instruction);
        self.move_all(&mut moves);
        self.move_all(&mut loans);
        self.cached.retain(|&mut (_, register)| {
            !self.assignment.occupied.at[position + 1].contains(register)
        });
    }

    /// `instruction` with the input of this index taken straight from the slot of `web`.
    fn read_in_place(
        &mut self,
        instruction: &Instruction,
        index: usize,
        web: usize,
    ) -> Option<Instruction> {
        let slot = self.slot(Place::Memory(web));
        self.backend.with_spilled_input(instruction, index, slot)
    }

    /// Empties a register that has nothing to do with `operands`. The move that fills it again
    /// goes on `loans`.
    fn borrow(&mut self, class: Class, operands: &[Operand], loans: &mut Moves<Place>) -> Register {
        let is_involved = |register: Register| {
            let place = Place::Register(register);
            let holds = |operand: &Operand| {
                let web = self.webs.index_of(operand.register());
                [self.home(web), self.place(web)].contains(&place)
                    || operand.fixed() == Some(register)
            };
            let mut virtuals = operands.iter().filter(|each| each.register().is_virtual());
            virtuals.any(holds) || loans.iter().any(|&(lent, _)| lent == place)
        };
        let mut candidates = self.backend.registers().caller_saved.iter().copied();
        let register = candidates
            .rfind(|&register| register.class() == class && !is_involved(register))
            .expect("no instruction involves all registers");
        let spare = Place::Spare(class, 1 + loans.len());
        self.emit_move(spare, Place::Register(register));
        loans.push((Place::Register(register), spare));
        register
    }

    /// Whether a move is within one web in memory, which a copy in a register would only hide.
    fn is_in_place(&self, to: usize, from: usize) -> bool {
        to == from && self.assignment.registers[to].is_none()
    }

    /// Where a web belongs, in the block in hand.
    fn home(&self, web: usize) -> Place {
        let in_this_loop = || {
            let mut pieces = self.current.iter().map(|&it| &self.pieces.all[it as usize]);
            Some(pieces.find(|piece| piece.web == web)?.register)
        };
        (self.assignment.registers[web].or_else(in_this_loop))
            .map_or_else(|| self.memory(web), Place::Register)
    }

    fn memory(&self, web: usize) -> Place {
        if self.webs.all[web].constant.is_some() {
            Place::Constant(web)
        } else {
            Place::Memory(web)
        }
    }

    /// Where a web can best be read now.
    fn place(&self, web: usize) -> Place {
        match self.cached.iter().find(|&&(cached, _)| cached == web) {
            Some(&(_, register)) => Place::Register(register),
            None if self
                .saved
                .iter()
                .any(|saved| saved.web == web && !saved.is_in_register) =>
            {
                self.memory(web)
            }
            None => self.home(web),
        }
    }

    /// For a debugger, the register and the slot that a live value is in now.
    fn locations(&self, register: Register) -> [Option<Location>; 2] {
        let web = self.webs.index_of(register);
        let is_evicted = |real| {
            let mut pieces = self.current.iter().map(|&it| &self.pieces.all[it as usize]);
            pieces.any(|piece| piece.register == real && piece.web != web)
        };
        let real = match self.place(web) {
            Place::Register(real) if !is_evicted(real) => Some(Location::Register(real)),
            _ => None,
        };
        let is_stored =
            self.home(web) == Place::Memory(web) || self.saved.iter().any(|it| it.web == web);
        [
            real,
            self.slots[web].filter(|_| is_stored).map(Location::Slot),
        ]
    }

    fn forget_copies(&mut self, web: usize) {
        self.saved.retain(|saved| saved.web != web);
        self.cached.retain(|&mut (cached, _)| cached != web);
    }

    fn restore(&mut self, web: usize, register: Register) -> Register {
        for saved in self.saved.iter_mut().filter(|saved| saved.web == web) {
            saved.is_in_register = true;
        }
        register
    }

    /// Takes for `web` the caller-saved register that stays free longest, if any is free.
    fn cache(&mut self, web: usize) -> Option<Register> {
        const LOOK_AHEAD: usize = 32;
        let ahead = &self.assignment.occupied.at[self.position as usize..];
        let is_candidate = |register: &Register| {
            register.class() == self.webs.all[web].class
                && self.cached.iter().all(|(_, cached)| cached != register)
        };
        let free_for = |register| {
            ahead
                .iter()
                .take(LOOK_AHEAD)
                .take_while(|taken| !taken.contains(register))
                .count()
        };
        let candidates = self
            .backend
            .registers()
            .caller_saved
            .iter()
            .rev()
            .copied()
            .filter(is_candidate);
        let (_, register) = candidates
            .map(|register| (free_for(register), register))
            .max_by_key(|&(length, _)| length)
            .filter(|&(length, _)| length > 0)?;
        self.cached.push((web, register));
        Some(register)
    }

    fn save_for_call(&mut self) {
        for &web in &self.assignment.overwritten[self.calls_passed] {
            if self.saved.iter().all(|saved| saved.web != web) {
                self.saved.push(Saved {
                    web,
                    is_in_register: true,
                });
                if let memory @ Place::Memory(_) = self.memory(web) {
                    self.emit_move(memory, self.home(web));
                }
            }
        }
        self.calls_passed += 1;
    }

    fn class_of(&self, place: Place) -> Class {
        match place {
            Place::Register(register) => register.class(),
            Place::Memory(web) | Place::Constant(web) => self.webs.all[web].class,
            Place::Spare(class, _) => class,
        }
    }

    /// Makes the moves as if all at once, and empties the list.
    fn move_all(&mut self, moves: &mut Moves<Place>) {
        if moves.iter().all(|(to, from)| to == from) {
            return moves.clear();
        }
        let spare = |place, waiting: &[(Place, Place)]| {
            let class = self.class_of(place);
            // Reaching a far slot may take the last scratch register.
            let is_all_registers = waiting
                .iter()
                .all(|pair| matches!(pair, (Place::Register(_), Place::Register(_))));
            match self.backend.registers().scratch[class as usize].last() {
                Some(&last) if is_all_registers => Place::Register(last),
                _ => Place::Spare(class, 0),
            }
        };
        for (to, from) in in_safe_order(std::mem::take(moves), spare) {
            self.emit_move(to, from);
        }
    }

    fn slot(&mut self, place: Place) -> Slot {
        let class = self.class_of(place);
        match place {
            Place::Memory(web) => *self.slots[web]
                .get_or_insert_with(|| self.function.new_spill_slot_of(self.webs.all[web].bytes)),
            Place::Spare(_, index) => {
                let spare = &mut self.spare_slots[class as usize];
                let new_slot = || self.function.new_spill_slot(class);
                spare.resize_with(spare.len().max(index + 1), new_slot);
                spare[index]
            }
            _ => unreachable!("only these are in memory"),
        }
    }

    /// Whether one register was copied to the other a moment ago, as an argument often is on its
    /// way to a callee-saved register and back.
    fn are_equal(&self, a: Register, b: Register) -> bool {
        const LOOK_BACK: usize = 16;
        let changes_one = |earlier: &&Instruction| {
            matches!(earlier.kind, Kind::Call | Kind::Assembly)
                || earlier.defs().any(|defined| defined == a || defined == b)
        };
        let last = self.out.iter().rev().take(LOOK_BACK).find(changes_one);
        last.is_some_and(|last| last.kind == Kind::Move && [a, b].contains(&last.register(1)))
    }

    fn emit_move(&mut self, to: Place, from: Place) {
        let constant = if let Place::Constant(web) = from {
            self.webs.all[web]
                .constant
                .as_ref()
                .map(|(made, _)| &**made)
        } else {
            None
        };
        let instruction = match (to, from, constant) {
            (.., Some(made)) if made.kind == Kind::Undefined => return,
            (Place::Register(to), _, Some(made)) => {
                let mut made = made.clone();
                made.operands[0].set_register(to);
                made
            }
            (Place::Register(to), Place::Register(from), _) if self.are_equal(to, from) => return,
            (Place::Register(to), Place::Register(from), _) => Instruction::copy(to, from),
            (Place::Register(to), ..) => {
                let slot = self.slot(from);
                self.backend.reload(to, slot, self.function)
            }
            (_, Place::Register(from), _) => {
                let slot = self.slot(to);
                self.backend.spill(from, slot, self.function)
            }
            _ => {
                let between = Place::Register(
                    self.backend.registers().scratch[self.class_of(to) as usize][0],
                );
                self.emit_move(between, from);
                return self.emit_move(to, between);
            }
        };
        self.out.push(instruction.at(self.origin));
    }
}
