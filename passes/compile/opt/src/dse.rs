//! The `dse` pass, dead store elimination: removes stores that nothing can read.
//!
//! A store is dead if, on every path from it, its bytes are overwritten or their slot's life ends
//! before anything may look. So is one to allocated memory that is only ever written and freed.
//!
//! ```text
//!   *p = 0; if (c) *p = 1; else *p = 2;      =>     if (c) *p = 1; else *p = 2;
//! ```

use callpipe_analysis::{
    Aliases, LibraryFunction, Location, MemorySsa, Object, PassContext, User, address_users,
    options, ssa_pass,
};
use callpipe_ir::{Block, Exit, Function, Header, Inst, Op};
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::accesses::plain_access;

ssa_pass!(
    "dse",
    "Dead store elimination: removes stores that nothing reads",
    run,
    Options
);

options! {
    /// The search from one store gives up after this many blocks and accesses.
    steps: usize = 64,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let unread = (function
        .all_insts()
        .filter(|&inst| function[inst].op == Op::Call))
    .filter_map(|call| writes_to_unread_allocation(function, cx.header, call));
    for store in unread.flatten().collect::<Vec<_>>() {
        cx.changed(function[store].origin, "removed", || {
            "nothing reads the allocation that this stores to".into()
        });
        function.remove(store);
    }
    let aliases = Aliases::new(function, cx.header);
    let memory = MemorySsa::new(function, &aliases);
    let (mut stores, mut read_slots) = (Vec::new(), EntitySet::new());
    let mut stores_from = FxHashMap::<_, u32>::default();
    for &block in function.blocks() {
        for (index, &inst) in memory.accesses(block).iter().enumerate() {
            if function.slot_bound() > 0 {
                read_slots.extend(
                    aliases
                        .source(function, inst)
                        .and_then(|source| source.slot()),
                );
                if function[inst].op == Op::Call {
                    for &arg in &function[inst].args {
                        if let Some(Object::Slot(lent)) = aliases.object_of(function, arg) {
                            read_slots.insert(lent);
                        }
                    }
                }
            }
            if let Some(written) = written_by(function, &aliases, inst) {
                *stores_from.entry(written.base_key()).or_default() += 1;
                stores.push((block, index, written));
            }
        }
    }
    for (block, index, written) in stores {
        let is_never_read = written
            .slot()
            .is_some_and(|slot| aliases.is_private(slot) && !read_slots.contains(slot));
        let can_die = written.slot().is_some() || stores_from[&written.base_key()] > 1;
        let search = Search {
            function,
            aliases: &aliases,
            memory: &memory,
            written,
        };
        if is_never_read || can_die && search.is_dead(block, index, cx.options.steps) {
            let store = memory.accesses(block)[index];
            cx.changed(function[store].origin, "removed", || {
                "nothing reads what this stores".into()
            });
            function.remove(store);
        }
    }
}

/// All that writes the memory which `call` allocates, if nothing can read that.
fn writes_to_unread_allocation(
    function: &Function,
    header: &Header,
    call: Inst,
) -> Option<Vec<Inst>> {
    let name = |call| LibraryFunction::called_by(function, header, call).map(|known| known.name);
    let (start, "malloc" | "calloc") = (function[call].result?, name(call)?) else {
        return None;
    };
    let mut writes = Vec::new();
    for (user, address) in address_users(function, start) {
        match user {
            User::Inst(inst) => match function[inst].op {
                Op::Store | Op::MemSet | Op::MemCopy
                    if !function[inst].args[1..].contains(&address)
                        && function[inst].access().is_none_or(|it| it.is_plain()) =>
                {
                    writes.push(inst)
                }
                Op::Call if name(inst) == Some("free") => {}
                // What is tested against null cannot be found again by its number.
                Op::Eq | Op::Ne if function.as_number(function[inst].args[1]) == Some(0) => {}
                _ => return None,
            },
            User::Terminator(block) => {
                let terminator = function.terminator(block);
                if terminator.condition().is_none()
                    || function.passed_to(block, address).next().is_some()
                {
                    return None;
                }
            }
        }
    }
    Some(writes)
}

/// What `inst` overwrites, if that is all that it does.
fn written_by(function: &Function, aliases: &Aliases, inst: Inst) -> Option<Location> {
    match function[inst].op {
        Op::Store | Op::VStore if plain_access(function, inst).is_none() => None,
        Op::Store | Op::VStore | Op::MemCopy | Op::MemSet => aliases.location(function, inst),
        _ => None,
    }
}

struct Search<'a> {
    function: &'a Function,
    aliases: &'a Aliases<'a>,
    memory: &'a MemorySsa<'a>,
    written: Location,
}

impl Search<'_> {
    /// Whether the bytes are dead after the access of `home` with this index.
    fn is_dead(&self, home: Block, index: usize, mut steps: usize) -> bool {
        let (function, written) = (self.function, &self.written);
        // Past the definition of the base, the same name is another address.
        let base_home = written
            .base()
            .and_then(|base| function.defining_block(base));
        let mut reached: SmallVec<[_; 8]> = [(home, index + 1)][..].into();
        let (mut next, mut is_ended) = (0, false);
        'paths: while let Some(&(block, start)) = reached.get(next) {
            next += 1;
            for &later in &self.memory.accesses(block)[start..] {
                steps = steps.saturating_sub(1);
                if function.is_removed(later) {
                    continue;
                } else if steps == 0 || self.aliases.may_read(function, later, written) {
                    return false;
                } else if (block, start) != (home, 0) && self.ends_life(later) {
                    is_ended = true;
                    continue 'paths;
                }
            }
            let terminator = function.terminator(block);
            if terminator.edges.is_empty() {
                if written.slot().is_none() || terminator.exit == Exit::Trap {
                    return false;
                }
                is_ended = true;
            }
            for successor in terminator.successors() {
                steps = steps.saturating_sub(1);
                if steps == 0 || Some(successor) == base_home {
                    return false;
                } else if !reached.contains(&(successor, 0)) {
                    reached.push((successor, 0));
                }
            }
        }
        // What a program stores before it spins for ever is there for someone to see.
        is_ended
    }

    fn ends_life(&self, inst: Inst) -> bool {
        let (function, written) = (self.function, &self.written);
        match function[inst].op {
            Op::Expire => self
                .aliases
                .location(function, inst)
                .is_some_and(|expired| expired.slot() == written.slot()),
            _ => {
                written_by(function, self.aliases, inst).is_some_and(|later| later.covers(written))
            }
        }
    }
}
