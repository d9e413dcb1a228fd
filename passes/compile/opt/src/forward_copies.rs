//! The `forward-copies` pass: does without the copies that structs and arrays take through slots.
//!
//! | Before | After |
//! |---|---|
//! | A slot is only ever filled from a constant, and read | The constant is read |
//! | `t = a; b = t;` or `t = a; f(t);` | `b = a;` or `f(a);` |
//! | `t = f(); b = t;` | `b = f();`, if `f` cannot reach `b` |
//!
//! `dse` then removes the copies that nothing reads.

use callpipe_analysis::{Aliases, Location, Object, PassContext, User, options, ssa_pass};
use callpipe_ir::{Constant, Function, Header, Inst, Op, Parameter, Slot, Value};
use rustc_hash::FxHashMap;

ssa_pass!(
    "forward-copies",
    "Copy propagation for memory: reads a struct or array where it was copied from",
    run,
    Options
);

options! {
    /// The search for a later use of a copy gives up after this many instructions.
    steps: usize = 64,
}

/// A `memcopy` of a known length.
#[derive(Clone, Copy)]
struct Copy {
    inst: Inst,
    to: Value,
    from: Value,
    bytes: u64,
}

impl Copy {
    fn of(function: &Function, inst: Inst) -> Option<Self> {
        let (Op::MemCopy, &[to, from, length]) = (function[inst].op, &function[inst].args[..])
        else {
            return None;
        };
        let bytes = function.as_number(length)?.try_into().ok()?;
        Some(Self {
            inst,
            to,
            from,
            bytes,
        })
    }
}

/// The constants that point into each slot, each with its offset.
type Addresses = FxHashMap<Slot, Vec<(Value, i64)>>;

fn run(function: &mut Function, cx: &PassContext<Options>) {
    if function.slot_bound() == 0 {
        return;
    }
    let copies = function
        .all_insts()
        .filter(|&it| function[it].op == Op::MemCopy);
    let copies = Vec::from_iter(copies);
    if copies.is_empty() || !function.calls_returning_twice(cx.header).is_empty() {
        return;
    }
    let mut addresses = Addresses::default();
    for (value, constant) in function.constants() {
        if let Constant::Slot(slot, offset) = constant {
            addresses.entry(slot).or_default().push((value, offset));
        }
    }
    // No edit here lets an address escape.
    let aliases = Aliases::new(function, cx.header);
    for inst in copies {
        let Some(copy) = Copy::of(function, inst) else {
            continue;
        };
        let origin = function[inst].origin;
        if read_constant_in_place(function, copy, &mut addresses, cx.header).is_some() {
            cx.changed(origin, "constants", || {
                "this constant is now read in place".into()
            });
        } else if return_in_place(function, copy, &addresses, &aliases).is_some() {
            cx.changed(origin, "results", || {
                "this result is now made in place".into()
            });
        } else {
            forward(function, copy, &aliases, cx);
        }
    }
}

/// The slot that `address` is the start of, if it has just that many bytes.
fn whole_slot(function: &Function, address: Value, bytes: u64) -> Option<Slot> {
    match function.as_constant(address)? {
        Constant::Slot(slot, 0) if function[slot].size == bytes => Some(slot),
        _ => None,
    }
}

fn parameter_for(function: &Function, call: Inst, operand: usize) -> Option<&Parameter> {
    function[call]
        .signature()?
        .parameters
        .get(operand.checked_sub(1)?)
}

fn read_constant_in_place(
    function: &mut Function,
    copy: Copy,
    addresses: &mut Addresses,
    header: &Header,
) -> Option<()> {
    let slot = whole_slot(function, copy.to, copy.bytes)?;
    let Constant::Symbol(name, 0) = function.as_constant(copy.from)? else {
        return None;
    };
    let symbol = function.symbol(header, name)?;
    if symbol.constant_data().is_none() || symbol.align < function[slot].align {
        return None;
    }
    // Taking the entry also keeps a slot with many copies from being followed for each.
    let addresses = addresses.remove(&slot)?;
    let (mut work, mut needless) = (Vec::from_iter(addresses.iter().map(|it| it.0)), Vec::new());
    while let Some(address) = work.pop() {
        for user in function.users(address) {
            let User::Inst(inst) = user else {
                return None;
            };
            let instruction = &function[inst];
            let operands = instruction.args.iter().enumerate();
            for (operand, _) in operands.filter(|&(_, &arg)| arg == address) {
                match (
                    instruction.op,
                    operand,
                    parameter_for(function, inst, operand),
                ) {
                    (Op::MemCopy, 0, _) if inst == copy.inst => needless.push(inst),
                    (Op::Expire, ..) => needless.push(inst),
                    (Op::Load, ..) if instruction.access()?.is_plain() => {}
                    (Op::MemCopy, 1, _) | (Op::Call, _, Some(Parameter::Aggregate(_))) => {}
                    (Op::PtrAdd, 0, _) => work.push(instruction.result?),
                    _ => return None,
                }
            }
        }
    }
    for inst in needless {
        function.remove(inst);
    }
    for (address, offset) in addresses {
        let constant = function.constant(function.pointer_type(), Constant::Symbol(name, offset));
        function.replace_uses(address, constant);
    }
    Some(())
}

fn return_in_place(
    function: &mut Function,
    copy: Copy,
    addresses: &Addresses,
    aliases: &Aliases,
) -> Option<()> {
    let slot = whole_slot(function, copy.from, copy.bytes)?;
    let call = function.previous(copy.inst)?;
    let Parameter::Result(layout) = parameter_for(function, call, 1)? else {
        return None;
    };
    let args = &function[call].args;
    let target = whole_slot(function, copy.to, copy.bytes)?;
    let is_apart = |(operand, &arg): (usize, &Value)| {
        let is_copied = matches!(
            parameter_for(function, call, operand),
            Some(Parameter::Aggregate(_))
        );
        operand == 1
            || arg != copy.from
                && (is_copied || aliases.object_of(function, arg) != Some(Object::Slot(target)))
    };
    let is_unreachable =
        target != slot && aliases.is_private(target) && args.iter().enumerate().all(is_apart);
    if args[1] != copy.from
        || layout.size != copy.bytes
        || layout.align > function[copy.inst].alignment()
        || !is_unreachable
    {
        return None;
    }
    let is_part_of_it = |user: &User| matches!(*user, User::Inst(inst) if [call, copy.inst].contains(&inst) || function[inst].op == Op::Expire);
    let mut addresses = addresses.get(&slot)?.iter();
    if !addresses.all(|&(address, _)| function.users(address).iter().all(is_part_of_it)) {
        return None;
    }
    function.instruction_mut(call).args[1] = copy.to;
    function.remove(copy.inst);
    Some(())
}

/// Makes later copies of a slot, in the same block, read what it was copied from.
fn forward(function: &mut Function, copy: Copy, aliases: &Aliases, cx: &PassContext<Options>) {
    let places = (aliases.location(function, copy.inst)).zip(aliases.source(function, copy.inst));
    let Some((target, source)) = places.filter(|it| it.0.slot().is_some()) else {
        return;
    };
    if aliases.may_overlap(&target, &source) {
        return;
    }
    let (align, mut last) = (function[copy.inst].alignment(), copy.inst);
    for _ in 0..cx.options.steps {
        let Some(inst) = function.next(last) else {
            return;
        };
        for operand in 1..function[inst].args.len() {
            if function[inst].args[operand] == copy.to
                && can_read(
                    function,
                    (inst, operand),
                    &source,
                    (copy.bytes, align),
                    aliases,
                )
            {
                cx.changed(function[inst].origin, "forwarded", || {
                    "this now reads the original".into()
                });
                function.instruction_mut(inst).args[operand] = copy.from;
            }
        }
        if [&target, &source]
            .iter()
            .any(|it| aliases.may_write(function, inst, it))
        {
            return;
        }
        last = inst;
    }
}

/// Whether an operand may instead be the address of `source`, which has that size and alignment.
fn can_read(
    function: &Function,
    (inst, operand): (Inst, usize),
    source: &Location,
    (bytes, align): (u64, u32),
    aliases: &Aliases,
) -> bool {
    match (
        Copy::of(function, inst),
        parameter_for(function, inst, operand),
    ) {
        // The areas of a copy must not overlap in part.
        (Some(copy), _) => {
            operand == 1
                && copy.bytes <= bytes
                && function[inst].alignment() <= align
                && !aliases.may_write(function, inst, source)
        }
        (_, Some(Parameter::Aggregate(layout))) => layout.size <= bytes && layout.align <= align,
        _ => false,
    }
}
