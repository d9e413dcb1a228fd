//! The edges of optimised code: what a block starts with, and what makes each way in agree.

use dynasmrt::{DynasmApi, dynasm};

use super::operands::Value::{self, Register};
use super::{Cold, Emitter, Plan, Point};
use crate::hart::Precision;
use crate::translator::facts::{Facts, Summary, members};
use crate::translator::frame::{RCX, integer_slot};
use crate::translator::region::{Edge, End, Target};
use crate::translator::state::{CONVENTION, INTEGERS, State};

/// From this chance on, a branch is worth some work that its other way has no use for.
const FREQUENT: f32 = 0.2;

/// What a block starts with.
#[derive(Clone)]
pub(super) struct Arrival {
    pub point: Point,
    /// Otherwise a rare edge has chosen it, and a frequent one may choose again.
    pub is_final: bool,
}

/// Where control goes on outside the region.
#[derive(Clone, Copy)]
pub(super) enum Exit {
    /// At a guest address, within an inlined call.
    To(u64, usize),
    /// The same, but in baseline code even if there is better.
    Baseline(u64, usize),
    /// At the guest address in `rax`. The limit and the anchors have been checked.
    Rax,
}

/// The jump of a test that has failed, and the value if it passes after all by being just below 0.
pub(super) type Guard = (u32, Option<Value>);

impl<'a> Emitter<'a> {
    fn plan(&self) -> &'a Plan<'a> {
        self.plan.expect("only optimised code has edges")
    }

    /// Whether the current block's edge to `to` is among the frequent ones there.
    fn is_major(&self, to: usize, chance: f32) -> bool {
        let flow = self.plan().flow;
        flow.frequency[self.block] * chance >= flow.inflow(to) / 4.0
    }

    /// Lets the current point decide what a block starts with, unless another has.
    pub(super) fn offer(&mut self, to: usize, is_final: bool) {
        if (self.arrivals[to].as_ref()).is_some_and(|arrival| arrival.is_final || !is_final) {
            return;
        }
        let (plan, now) = (self.plan(), &self.state);
        let Some(assumed) = plan.assumed[to] else {
            let (point, is_final) = (self.point(), true);
            return self.arrivals[to] = Some(Arrival { point, is_final });
        };
        let mut state = State::new(now.map);
        let (mut changing, mut unextended) = ([0; 2], now.unfinished.unextended);
        if !plan.flow.loops[to].is_empty() {
            // An interpreter's handlers jump to each other, and seem to make many loops.
            let is_hub = |&block: &usize| matches!(self.region.blocks[block].end, End::Hub);
            let hub = plan.flow.loops[to].iter().copied().find(is_hub);
            let head = hub
                .filter(|&hub| !plan.flow.loops[hub].is_empty())
                .unwrap_or(to);
            let outer = if hub.is_some() { &CONVENTION } else { &now.map };
            (state.map, changing) = plan.allocator.for_loop(head, outer);
            unextended = plan.allocator.words_in_loop(head);
        }
        state.unfinished.unextended = unextended & assumed.words & state.map[INTEGERS].housed;
        if !self.is_rv64() {
            state.unfinished.unextended = 0;
        }
        // After any call, those of the convention are in their homes alone.
        state.saved = [0, 1].map(|class| {
            let in_frame = (now.saved[class] | !now.map[class].housed) & ![now.unwritten, 0][class];
            in_frame & state.map[class].housed & !CONVENTION[class].housed & !changing[class]
        });
        let is_hub = matches!(self.region.blocks[to].end, End::Hub);
        let point = Point {
            state,
            facts: Facts::new(assumed),
            lag: if is_hub { 0 } else { self.lag },
        };
        self.arrivals[to] = Some(Arrival { point, is_final });
    }

    /// The state and the lag that a block starts with.
    fn expected(&self, to: usize) -> (State, i32) {
        let arrival = self.arrivals[to].as_ref().expect("it has had an offer");
        (arrival.point.state.clone(), arrival.point.lag)
    }

    /// What a join assumes and is not known here.
    fn unproved(&self, to: usize) -> Summary {
        let assumed = self.plan().assumed[to].unwrap_or_default();
        let missing = assumed.without(self.facts.summary());
        match self.is_rv64() {
            true => missing,
            false => Summary {
                boxed: missing.boxed,
                ..Summary::default()
            },
        }
    }

    /// Whether a jump is all that it takes to get to a block that has had its last offer.
    fn fits(&self, to: usize) -> bool {
        let (state, lag) = self.expected(to);
        self.plan().assumed[to].is_none()
            || lag == self.lag && self.state.fits(&state) && self.unproved(to) == Summary::default()
    }

    /// Does before a branch what its edge needs, if the edge is frequent. That spares it a second
    /// jump. Returns whether the limit has been checked.
    pub(super) fn prepare_edge(&mut self, edge: Edge) -> bool {
        let Target::Block(to) = edge.target else {
            return false;
        };
        if edge.chance < FREQUENT || self.plan().assumed[to].is_none() {
            return false;
        }
        let goes_back = self.plan().flow.goes_back(self.block, to);
        let is_chosen = self.arrivals[to].as_ref().is_some_and(|it| it.is_final);
        if !is_chosen || !goes_back && edge.chance < 0.5 {
            self.finish_for_join();
            return false;
        }
        let (state, lag) = self.expected(to);
        self.conform(&state);
        // The branch itself has yet to be counted.
        match goes_back {
            true => self.check_limit(lag - 1),
            false => self.set_lag(lag - 1),
        }
        goes_back
    }

    /// Makes the branch that was just written take one of the block's edges.
    pub(super) fn aim_along(&mut self, number: usize, is_checked: bool) {
        let (jump, edge) = (
            self.draft.here(),
            self.region.blocks[self.block].edges[number],
        );
        if let Target::Block(to) = edge.target {
            self.offer(to, self.is_major(to, edge.chance));
            if self.arrivals[to].as_ref().is_some_and(|it| it.is_final)
                && (is_checked || !self.plan().flow.goes_back(self.block, to))
                && self.fits(to)
            {
                return self.jumps.push((jump, to));
            }
        }
        let (point, edge) = (self.point().into(), (self.block, number));
        self.cold.push(Cold::Edge { jump, point, edge });
    }

    pub(super) fn cold_edge(&mut self, jump: u32, (from, number): (usize, usize)) {
        self.block = from;
        let target = self.region.blocks[from].edges[number].target;
        match target {
            Target::Block(to) if !self.plan().flow.goes_back(from, to) && self.fits(to) => {
                self.jumps.push((jump, to))
            }
            _ => {
                self.draft.land(jump);
                self.take_branch(target, None);
            }
        }
    }

    /// Takes an edge of the current block, without a jump if it leads to the block that comes next.
    pub(super) fn go_to(&mut self, target: Target, next: Option<usize>) {
        match target {
            Target::Outside(pc, call) => self.exit(Exit::To(pc, call), next),
            Target::Block(to) => {
                let goes_back = self.plan().flow.goes_back(self.block, to);
                self.arrive(to, goes_back);
                self.jump_to_block(to, next);
            }
        }
    }

    fn jump_to_block(&mut self, to: usize, next: Option<usize>) {
        if next != Some(to) {
            dynasm!(self.draft.ops; jmp DWORD 0);
            self.jumps.push((self.draft.here(), to));
        }
    }

    /// Writes the way into a block from other regions.
    pub(super) fn entry(&mut self, to: usize, next: Option<usize>) {
        self.entries
            .push((self.region.blocks[to].pc, self.draft.here()));
        self.resume_at(Point::between_regions());
        self.open_library();
        self.arrive(to, false);
        self.jump_to_block(to, next);
    }

    /// Brings about what a block starts with. This leaves `rax` alone.
    pub(super) fn arrive(&mut self, to: usize, checks_limit: bool) {
        self.offer(to, true);
        if self.plan().assumed[to].is_none() {
            return;
        }
        let (block, (state, lag)) = (&self.region.blocks[to], self.expected(to));
        self.pc = block.pc;
        match checks_limit {
            true => self.check_limit(lag),
            false => self.set_lag(lag),
        }
        let exit = match block.end {
            End::Hub => Exit::Rax,
            _ => Exit::Baseline(block.pc, block.call),
        };
        self.guard(self.unproved(to), exit);
        self.conform(&state);
    }

    /// Tests for these facts, and otherwise leaves.
    fn guard(&mut self, facts: Summary, exit: Exit) {
        if facts == Summary::default() {
            return;
        }
        // The tests must not change the state, for all of them leave with the same.
        let integers = facts.near | facts.small | facts.words;
        self.in_rax = None;
        self.write_constants(integers);
        self.canonicalise(facts.boxed, Precision::Double);
        members(integers).for_each(|guest| _ = self.value(guest));
        let mut guards = Vec::new();
        for guest in members(integers) {
            let (value, has) = (self.low_value(guest), |set: u32| set >> guest & 1 != 0);
            if has(facts.words) {
                self.extend(RCX, value, 32, true);
                self.compare(true, Register(RCX), value);
                dynasm!(self.draft.ops; jne DWORD 0);
                guards.push((self.draft.here(), None));
            } else if has(facts.small) {
                self.copy(true, RCX, value);
                dynasm!(self.draft.ops; sar rcx, 32; inc rcx; cmp rcx, 1; ja DWORD 0);
                guards.push((self.draft.here(), None));
            } else {
                let host = self.in_register(true, value, RCX);
                dynasm!(self.draft.ops; cmp Rq(host), [BYTE rbp + integer_slot(0)]; jae DWORD 0);
                guards.push((self.draft.here(), Some(value)));
            }
        }
        for guest in members(facts.boxed) {
            self.jump_unless_boxed(guest);
            guards.push((self.draft.here(), None));
        }
        let point = self.point().into();
        self.cold.push(Cold::Failure {
            guards,
            point,
            exit,
        });
    }

    pub(super) fn fail(&mut self, guards: &[Guard], exit: Exit) {
        let mut failures = Vec::new();
        for &(jump, value) in guards {
            let Some(value) = value else {
                failures.push(jump);
                continue;
            };
            self.draft.land(jump);
            self.copy(true, RCX, value);
            dynasm!(self.draft.ops; neg rcx; cmp rcx, [BYTE rbp + integer_slot(0)]; jb DWORD 0);
            self.draft.aim_last(jump);
            dynasm!(self.draft.ops; jmp DWORD 0);
            failures.push(self.draft.here());
        }
        failures.into_iter().for_each(|jump| self.draft.land(jump));
        self.exit(exit, None);
    }

    /// Leaves the region. The callees that it is inside of will return with a `ret`, so there is a
    /// `call` for each.
    pub(super) fn exit(&mut self, exit: Exit, next: Option<usize>) {
        let (Exit::To(pc, call) | Exit::Baseline(pc, call)) = exit else {
            self.leave_region();
            return self.jump_to_rax();
        };
        self.pc = pc;
        self.check_before_leaving(0);
        self.leave_region();
        let calls = Vec::from_iter(self.region.calls(call).map(|inlined| inlined.call.next()));
        for &return_address in calls.iter().rev() {
            dynasm!(self.draft.ops; call DWORD 0);
            let call = self.draft.here();
            self.check_return(return_address);
            self.jump_outside(return_address, None);
            self.draft.land(call);
        }
        match exit {
            Exit::Baseline(..) => {
                let record = self.translations.profile.blocks[&pc];
                self.count_run(pc, record.counters);
                self.jump_to(record.body);
            }
            _ => self.jump_outside(pc, next),
        }
    }
}
