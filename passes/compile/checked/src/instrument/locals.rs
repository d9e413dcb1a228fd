//! Local variables that pointers can reach.
//!
//! A variable whose address *escapes* into a pointer leaves the frame for a second stack, which the
//! run-time part keeps, and so does memory from `alloca`. There every byte is marked unless a living
//! variable has it. So wide gaps cost nothing, a variable stays marked when its function has
//! returned, and the ordinary stack needs no marks that `longjmp` could leave behind.

use callpipe_core::Origin;
use callpipe_ir::debug::Home;
use callpipe_ir::{
    Access, Attribute, Block, Builder, Constant, Edge, Exit, Function, Header, Inst, Op, Parameter,
    Slot, StackSlot, Substitution, Terminator, Value,
};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accesses::{Root, root_of, touches};
use super::runtime::{self, Descriptions, word};
use crate::shadow::Mark;

/// A variable of this size always moves, so that a report can name it if it fills the stack.
const HUGE: u64 = 1 << 20;

/// Each slot that must move, with the instructions that hand its address to other code.
pub type Escapes = IndexMap<Slot, Vec<Inst>>;

/// Adds instructions before `next`, or else at the end of `block`.
pub fn at(
    function: &mut Function,
    block: Block,
    next: Option<Inst>,
    origin: Origin,
) -> Builder<'_> {
    let mut builder = match next {
        Some(next) => function.before(next),
        None => function.at_end(block),
    };
    builder.origin = origin;
    builder
}

pub fn at_entry(function: &mut Function) -> Builder<'_> {
    let entry = function.entry();
    at(function, entry, function.first(entry), function.origin)
}

pub fn after(function: &mut Function, inst: Inst) -> Builder<'_> {
    let (block, origin) = (function.block_of(inst), function[inst].origin);
    at(function, block, function.next(inst), origin)
}

/// Gives each struct that is passed by value a slot, so that it is checked like any other variable.
pub fn copy_aggregate_parameters(function: &mut Function) {
    let values = function.parameters(function.entry()).to_vec();
    let (mut substitution, mut copies) = (Substitution::default(), Vec::new());
    for (value, parameter) in values
        .into_iter()
        .zip(function.signature().parameters.clone())
    {
        if let Parameter::Aggregate(aggregate) = parameter {
            let slot = function.add_slot(StackSlot {
                size: aggregate.size,
                align: aggregate.align,
                name: function.name_of(value),
                origin: function.origin,
            });
            let copy = function.slot_address(slot);
            substitution.replace(value, copy);
            copies.push((copy, value, aggregate));
        }
    }
    substitution.apply(function);
    for (to, from, aggregate) in copies {
        at_entry(function).copy_memory(to, from, aggregate.size, aggregate.align);
    }
}

/// Finds the slots whose addresses serve for more than accesses that their sizes can vouch for.
pub fn escapes(function: &Function) -> Escapes {
    let slot_of = |value| match root_of(function, value)? {
        (Root::Local(slot), _) => Some(slot),
        (Root::Global(_), _) => None,
    };
    let (mut escapes, mut handed_on) = (Escapes::new(), Vec::new());
    for inst in function.all_insts() {
        let instruction = &function[inst];
        for (operand, &value) in instruction.args.iter().enumerate() {
            let Some(slot) = slot_of(value) else { continue };
            let is_contained = match instruction.op {
                Op::Expire | Op::VaStart | Op::VaArg | Op::VaArgAggregate => true,
                Op::PtrAdd | Op::Add => {
                    operand == 0 && instruction.result.and_then(slot_of).is_some()
                }
                _ => (touches(function, instruction).iter())
                    .any(|touch| touch.operand == operand && touch.has_fixed_length()),
            };
            if !is_contained || function[slot].size >= HUGE {
                escapes.entry(slot).or_default();
            }
            // A copy may become a call of `memcpy`, which tests the shadow like any other function.
            if !is_contained || matches!(instruction.op, Op::Call | Op::MemCopy | Op::MemSet) {
                handed_on.push((slot, inst));
            }
        }
    }
    for &block in function.blocks() {
        for slot in function.terminator(block).uses().filter_map(slot_of) {
            escapes.entry(slot).or_default();
        }
    }
    for (slot, inst) in handed_on {
        escapes.entry(slot).and_modify(|insts| insts.push(inst));
    }
    escapes
}

/// Moves the slots, and keeps `homes` true for a debugger.
pub fn set_apart(
    function: &mut Function,
    header: &Header,
    escapes: &Escapes,
    mut homes: Vec<Home>,
    descriptions: &mut Descriptions,
) {
    let allocates = move_allocas(function, descriptions);
    // Both end all that is newer than some variable, so the function's own must be older.
    let is_eager = release_after_longjmp(function, header) || allocates;
    if allocates || !escapes.is_empty() {
        let (entry, needed_in) = (function.entry(), first_needs(function));
        let mut builder = at_entry(function);
        let mark = newest(&mut builder);
        let (mut places, mut later) = (FxHashMap::default(), Vec::new());
        for &slot in escapes.keys() {
            let holder = word_slot(&mut builder, 1);
            let home = homes.iter_mut().find(|home| home.slot == slot);
            match needed_in.get(&slot) {
                Some(&block) if block != entry && !is_eager => {
                    let none = word(&mut builder, 0);
                    keep(&mut builder, (holder, 0), none);
                    later.push((slot, block, holder));
                }
                _ => {
                    let place = push_slot(&mut builder, slot, descriptions);
                    places.insert(slot, place);
                    if home.is_some() {
                        keep(&mut builder, (holder, 0), place);
                    }
                }
            }
            if let Some(home) = home {
                (home.slot, home.is_indirect) = (holder, true);
            }
        }
        push_when_needed(function, later, &mut places, descriptions);
        redirect(function, &places);
        for block in function.blocks().to_vec() {
            if function.terminator(block).exit == Exit::Return {
                release(&mut function.at_end(block), mark, Mark::Returned);
            }
        }
    }
    if let Some(bindings) = function.bindings.take() {
        function.bind(bindings.scopes, homes);
    }
}

/// For each slot, the last block that comes before all that mention it.
fn first_needs(function: &Function) -> FxHashMap<Slot, Block> {
    let (dominators, mut needs) = (function.dominators(), FxHashMap::default());
    for &block in dominators.preorder() {
        let args = (function.insts(block)).flat_map(|inst| function[inst].args.iter().copied());
        for value in args.chain(function.terminator(block).uses()) {
            if let Some(Constant::Slot(slot, _)) = function.as_constant(value) {
                let need = needs.entry(slot).or_insert(block);
                *need = dominators.common(*need, block);
            }
        }
    }
    needs
}

/// Gives each slot its place when its block first runs, and keeps that in its holder. A call of a
/// large function often needs few of its variables.
fn push_when_needed(
    function: &mut Function,
    slots: Vec<(Slot, Block, Slot)>,
    places: &mut FxHashMap<Slot, Value>,
    descriptions: &mut Descriptions,
) {
    let (mut rests, mut cold) = (FxHashMap::<Block, Vec<Block>>::default(), Vec::new());
    for (slot, block, holder) in slots {
        let (origin, pointer) = (function[slot].origin, function.pointer_type());
        let mut builder = at(function, block, function.first(block), origin);
        let address = builder.slot_address(holder);
        let old = builder.load(Access::new(pointer), address);
        let load = builder.defining_inst(old).expect("it has just been added");
        let (rest, first_time) = (builder.split_after(load), builder.reserve_block());
        builder.switch_to(block);
        builder.terminate(Terminator {
            exit: Exit::Branch { likely: Some(true) },
            ..Terminator::branch(old, Edge::new(rest, [old]), first_time)
        });
        builder.switch_to(first_time);
        let new = push_slot(&mut builder, slot, descriptions);
        keep(&mut builder, (holder, 0), new);
        builder.terminate(Terminator::jump(Edge::new(rest, [new])));
        places.insert(slot, builder.add_parameter(rest, pointer));
        rests.entry(block).or_default().push(rest);
        cold.push(first_time);
    }
    let with_rests = |&block: &Block| {
        let later = rests.get(&block).into_iter().flatten().rev();
        [block].into_iter().chain(later.copied())
    };
    let order = function
        .blocks()
        .iter()
        .flat_map(with_rests)
        .chain(cold)
        .collect();
    function.set_blocks(order);
}

fn push_slot(builder: &mut Builder, slot: Slot, descriptions: &mut Descriptions) -> Value {
    let variable = builder[slot];
    builder.origin = variable.origin;
    let description = descriptions.of_slot(builder, variable);
    let size = word(builder, variable.size);
    push(builder, size, variable.align, description)
}

/// The top of the second stack.
fn newest(builder: &mut Builder) -> Value {
    runtime::thread_word(builder, 0)
}

fn push(builder: &mut Builder, size: Value, align: u32, description: Value) -> Value {
    let align = word(builder, align.into());
    runtime::ask(builder, "__check_push", &[size, align, description])
}

/// Ends all that has been pushed since `kept` was the newest.
fn release(builder: &mut Builder, kept: Value, mark: Mark) {
    let mark = word(builder, mark as u64);
    runtime::call(builder, "__check_release", &[kept, mark]);
}

pub fn word_slot(function: &mut Function, words: usize) -> Slot {
    let bytes = function.pointer_type().bytes();
    function.add_slot(StackSlot {
        size: u64::from(bytes) * words as u64,
        align: bytes,
        name: None,
        origin: Origin::NONE,
    })
}

/// Stores one word of a slot, even if nothing loads it.
pub fn keep(builder: &mut Builder, (slot, index): (Slot, usize), value: Value) {
    let access = Access {
        is_volatile: true,
        ..Access::new(builder.pointer_type())
    };
    let offset = index as i64 * i64::from(access.ty.bytes());
    let word = builder.pointer_type();
    let address = builder.constant(word, Constant::Slot(slot, offset));
    builder.store(access, address, value);
}

/// Marks a variable when its block ends, and clears it when its address is next handed on.
pub fn follow_scopes(function: &mut Function, escapes: &Escapes) {
    let mut scoped = FxHashSet::default();
    for inst in function.all_insts().collect::<Vec<_>>() {
        if let (Op::Expire, &[address]) = (function[inst].op, &function[inst].args[..])
            && let Some(Constant::Slot(slot, _)) = function.as_constant(address)
            && escapes.contains_key(&slot)
        {
            runtime::call(&mut function.before(inst), "__check_expire", &[address]);
            function.remove(inst);
            scoped.insert(slot);
        }
    }
    for (&slot, insts) in escapes.iter().filter(|(slot, _)| scoped.contains(slot)) {
        let address = function.slot_address(slot);
        for &inst in insts {
            runtime::call(&mut function.before(inst), "__check_revive", &[address]);
        }
    }
}

/// Takes `alloca` and variable-length arrays to the second stack, and tells whether there are any.
fn move_allocas(function: &mut Function, descriptions: &mut Descriptions) -> bool {
    let (mut found, mut array_origin) = (false, None);
    for inst in function.all_insts().collect::<Vec<_>>() {
        let instruction = &function[inst];
        let (op, align, operand) = (
            instruction.op,
            instruction.alignment(),
            instruction.args.first().copied(),
        );
        let mut builder = function.before(inst);
        let result = match (op, operand) {
            (Op::StackSave, _) => {
                array_origin = Some(builder.origin);
                newest(&mut builder)
            }
            (Op::Alloca, Some(size)) => {
                let what = match array_origin.take() {
                    Some(origin) if origin == builder.origin => "a variable-length array",
                    _ => "a block from `alloca`",
                };
                let (description, origin) =
                    (descriptions.address(&mut builder, what), builder.origin);
                let source = descriptions.source(&mut builder, what, origin);
                let place = push(&mut builder, size, align, description);
                runtime::call(&mut builder, "__check_unset", &[place, size, source]);
                found = true;
                place
            }
            (Op::StackRestore, Some(kept)) => {
                release(&mut builder, kept, Mark::OutOfScope);
                function.remove(inst);
                continue;
            }
            _ => continue,
        };
        function.rewrite(inst, Op::Copy, &[result]);
    }
    found
}

/// The functions that `longjmp` leaves do not return, so `setjmp` ends their variables. Tells
/// whether there is one.
fn release_after_longjmp(function: &mut Function, header: &Header) -> bool {
    let mut found = false;
    for inst in function.all_insts().collect::<Vec<_>>() {
        let callee = function
            .callee(inst)
            .and_then(|name| header.symbols.get(&name));
        if callee.is_some_and(|callee| callee.is(Attribute::ReturnsTwice)) {
            let kept = newest(&mut function.before(inst));
            release(&mut after(function, inst), kept, Mark::Returned);
            found = true;
        }
    }
    found
}

/// Makes every mention of a slot that has moved use its new place.
fn redirect(function: &mut Function, places: &FxHashMap<Slot, Value>) {
    let moved = |builder: &mut Builder, value| match builder.as_constant(value) {
        Some(Constant::Slot(slot, offset)) if let Some(&place) = places.get(&slot) => {
            builder.offset(place, offset)
        }
        _ => value,
    };
    for block in function.blocks().to_vec() {
        for inst in function.insts(block).collect::<Vec<_>>() {
            for operand in 0..function[inst].args.len() {
                let old = function[inst].args[operand];
                function.instruction_mut(inst).args[operand] =
                    moved(&mut function.before(inst), old);
            }
        }
        let mut terminator = function.terminator(block).clone();
        for value in terminator.uses_mut() {
            *value = moved(&mut function.at_end(block), *value);
        }
        function.set_terminator(block, terminator);
    }
}
