//! The `dse` pass: removes stores that nothing can read.
//!
//! A store is dead if the same block overwrites it before anything may look, or if it goes to a
//! private slot that is never read.
//!
//! ```text
//!   store i32 %p, 0
//!   store i32 %p, %x      =>     store i32 %p, %x
//! ```

use callpipe_ir::analysis::{Aliases, Location};
use callpipe_ir::{Effect, Function, Header, Op, Slot};
use cranelift_entity::SecondaryMap;

crate::simple_pass!("dse", "Removes stores that nothing reads", run);

/// How many later stores are remembered while going back through a block.
const MOST_REMEMBERED: usize = 32;

fn run(function: &mut Function, header: &Header) {
    let aliases = Aliases::new(function, header);
    let mut is_read = SecondaryMap::<Slot, bool>::new();
    for inst in function.all_insts().filter(|_| function.slot_bound() > 0) {
        aliases
            .source(function, inst)
            .and_then(|source| source.slot())
            .into_iter()
            .for_each(|slot| is_read[slot] = true);
    }
    let mut overwritten: Vec<Location> = Vec::new();
    for index in 0..function.blocks().len() {
        overwritten.clear();
        let mut cursor = function.last(function.blocks()[index]);
        while let Some(inst) = cursor {
            cursor = function.previous(inst);
            let instruction = &function[inst];
            let is_store = instruction.op == Op::Store
                && instruction.access().is_some_and(|access| access.is_plain());
            if let Some(written) = aliases
                .location(function, inst)
                .filter(|_| is_store || matches!(instruction.op, Op::MemCopy | Op::MemSet))
            {
                let is_never_read = written
                    .slot()
                    .is_some_and(|slot| aliases.is_private(slot) && !is_read[slot]);
                if is_never_read || overwritten.iter().any(|later| later.is_same(&written)) {
                    function.remove(inst);
                    continue;
                } else if is_store && overwritten.len() < MOST_REMEMBERED {
                    overwritten.push(written);
                }
            }
            if instruction.op.effect() >= Effect::Reads {
                overwritten.retain(|later| !aliases.may_read(function, inst, later));
            }
        }
    }
}
