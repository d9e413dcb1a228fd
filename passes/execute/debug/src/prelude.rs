//! What a recording needs to know of the steps before its first: the calls that are under way, and
//! what has been stored.

use std::collections::VecDeque;

use callpipe_core::Json;
use callpipe_guest::memory::Memory;
use callpipe_load::Symbols;
use callpipe_riscv::isa::reg;
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::Step;
use rustc_hash::FxHashMap;
use serde_json::json;

use crate::record::{flow, hex};

/// How many of the latest stores are told of: in the stack, and elsewhere.
const MOST_IN_STACK: usize = 4000;
const MOST_ELSEWHERE: usize = 256;

/// More than a stack has room for, but a loop that jumps with `jal` makes calls without end.
const MOST_CALLS: usize = 1 << 20;

struct Call {
    number: u64,
    step: Step,
    target: u64,
    stack_pointer: u64,
}

struct Store {
    number: u64,
    step: Step,
    address: u64,
    size: u8,
    value: u64,
}

#[derive(Default)]
pub struct Prelude {
    /// How many steps it has seen.
    pub steps: u64,
    /// The latest step of the innermost call.
    previous: Option<Step>,
    calls: Vec<Call>,
    /// How many calls are under way outside those.
    forgotten_calls: usize,
    stack_top: u64,
    stack: FxHashMap<u64, Store>,
    elsewhere: VecDeque<Store>,
    library_instructions: u64,
}

impl Prelude {
    /// How many calls are under way.
    #[inline]
    pub fn depth(&self) -> usize {
        self.forgotten_calls + self.calls.len()
    }

    #[inline]
    pub fn note(&mut self, step: &Step, hart: &Hart, memory: &Memory) {
        let (number, stack_pointer) = (self.steps, hart.register(reg::SP));
        let is_own = self.library_instructions == hart.library_instructions;
        self.library_instructions = hart.library_instructions;
        self.stack_top = self.stack_top.max(stack_pointer);
        self.steps += 1;
        self.previous = Some(*step);
        for access in step.accesses(hart).iter().filter(|access| access.writes) {
            let Ok(value) = memory.load(access.address, access.size.into()) else {
                continue;
            };
            let store = Store {
                number,
                step: *step,
                address: access.address,
                size: access.size,
                value,
            };
            if (stack_pointer..self.stack_top).contains(&access.address) {
                self.stack.insert(access.address, store);
            } else if is_own {
                if self.elsewhere.len() == MOST_ELSEWHERE {
                    self.elsewhere.pop_front();
                }
                self.elsewhere.push_back(store);
            }
        }
        match flow(step) {
            Some("call") => {
                self.previous = None;
                if self.calls.len() == MOST_CALLS {
                    self.forgotten_calls += self.calls.drain(..MOST_CALLS / 2).len();
                }
                self.calls.push(Call {
                    number,
                    step: *step,
                    target: hart.pc,
                    stack_pointer,
                });
            }
            Some(_) => {
                let mut left = self.calls.pop();
                // `longjmp` leaves several calls at once.
                while let Some(call) = self.calls.pop_if(|it| it.stack_pointer < stack_pointer) {
                    left = Some(call);
                }
                self.previous = left.map(|call| call.step);
            }
            None => {}
        }
    }

    /// Its JSON form, with at most `most_calls` of the innermost calls. `stack_pointer` is that
    /// after its last step.
    pub fn to_json(
        &self,
        most_calls: usize,
        stack_pointer: u64,
        symbols: &Symbols,
        instruction: impl Fn(&Step) -> Json,
    ) -> Json {
        let hidden = self.calls.len().saturating_sub(most_calls);
        let calls = self.calls[hidden..].iter().map(|call| {
            let mut fields = instruction(&call.step);
            fields["number"] = call.number.into();
            fields["callee"] = symbols.name_at(call.target).into();
            fields["stack_pointer"] = call.stack_pointer.into();
            fields
        });
        let mut stores = Vec::from_iter(self.stack.values());
        stores.retain(|store| store.address >= stack_pointer);
        stores.sort_by_key(|store| (store.number, store.address));
        stores.drain(..stores.len().saturating_sub(MOST_IN_STACK));
        stores.extend(&self.elsewhere);
        stores.sort_by_key(|store| store.number);
        let stores = stores.into_iter().map(|store| {
            let mut fields = instruction(&store.step);
            fields["number"] = store.number.into();
            fields["memory"] =
                json!([{ "address": store.address, "size": store.size, "new": hex(store.value) }]);
            fields
        });
        json!({
            "steps": self.steps,
            "previous": self.previous.as_ref().map(&instruction),
            "stack_top": self.stack_top,
            "hidden_calls": self.forgotten_calls + hidden,
            "calls": Json::from_iter(calls),
            "stores": Json::from_iter(stores),
        })
    }
}
