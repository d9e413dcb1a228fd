//! The `loop-idioms` pass: replaces a loop's filling or copying of an array with `memset` or
//! `memcopy`, which move a word at a time.
//!
//! A loop that is left with nothing to do but count runs only its last round.
//!
//! ```text
//!   for (i = 0; i < n; i++) a[i] = 0;      =>     memset(a, 0, n * sizeof *a);
//! ```

use callpipe_ir::analysis::{Aliases, Loop};
use callpipe_ir::{Block, Detail, Effect, Function, Header, Inst, Instruction, Op, Value};

use crate::counters::{Counter, Scale};
use crate::preheaders::{add_preheaders, is_invariant};

crate::simple_pass!(
    "loop-idioms",
    "Replaces loops that fill or copy an array with block operations",
    run
);

/// The library's own loops must not become calls of themselves.
const LIBRARY_PREFIXES: [&str; 4] = ["mem", "__mem", "bzero", "bcopy"];

fn run(function: &mut Function, header: &Header) {
    let is_in_library = LIBRARY_PREFIXES
        .iter()
        .any(|prefix| function.name.as_str().starts_with(prefix));
    let is_forbidden = header.symbols[&function.name].is(callpipe_ir::Attribute::NoLoopIdioms);
    if is_in_library || is_forbidden || function.loops().all().len() == 0 {
        return;
    }
    add_preheaders(function);
    let aliases = Aliases::new(function, header);
    let (loops, mut emptied) = (function.loops(), Vec::new());
    for each in loops.all() {
        if let [body] = *loops.blocks(each) {
            let counters = Counter::all_of(function, each);
            let touches_memory = |&inst: &Inst| function.effect(inst, header) >= Effect::Reads;
            let accesses: Vec<_> = function
                .insts(body)
                .filter(touches_memory)
                .take(3)
                .collect();
            if (accesses.is_empty() || replace(function, &aliases, &counters, &accesses).is_some())
                && counters.len() == function.parameters(body).len()
            {
                emptied.extend(skip_to_last_round(function, body, &counters).map(|()| body));
            }
        }
    }
    for body in emptied {
        let terminator = function.terminator_mut(body);
        terminator.always_take(usize::from(terminator.edges[0].block == body));
    }
}

/// What a loop stores.
enum Filling {
    Byte(Value),
    /// What it loads from this address.
    CopyOf(Value),
}

/// Starts each counter at its value for the last round.
fn skip_to_last_round(function: &mut Function, body: Block, counters: &[Counter]) -> Option<()> {
    let is_narrow = |counter: &Counter| {
        function.type_of(counter.value).bits() <= function.pointer_type().bits()
    };
    counters.iter().all(is_narrow).then_some(())?;
    let rounds = counters
        .iter()
        .find_map(|counter| counter.rounds(function))?;
    for counter in counters {
        let (ty, position) = (
            function.type_of(counter.value),
            function.parameter_position(body, counter.value)?,
        );
        let mut builder = function.at_end(counter.preheader);
        let steps = builder.binary_with(Op::Sub, rounds, 1);
        let steps = builder.resize(steps, ty, false);
        let distance = builder.binary_with(Op::Mul, steps, counter.step);
        let last = builder.binary(Op::Add, counter.start, distance);
        function.edge_args_mut(counter.preheader, 0)[position] = last;
    }
    Some(())
}

/// Does the work of `accesses`, which are all that a loop has, before the loop.
fn replace(
    function: &mut Function,
    aliases: &Aliases,
    counters: &[Counter],
    accesses: &[Inst],
) -> Option<()> {
    let each = counters.first()?.each;
    let store = *accesses
        .last()
        .filter(|&&last| function[last].op == Op::Store)?;
    let bytes = function[store]
        .access()
        .filter(|access| access.is_plain())?
        .ty
        .bytes();
    let (to, value) = (function[store].args[0], function[store].args[1]);
    let filling = match *accesses {
        [_] => Filling::Byte(repeated_byte(function, each, value, bytes)?),
        [load, _] if function[load].op == Op::Load && function[load].result == Some(value) => {
            let is_alike = function[load]
                .access()
                .is_some_and(|access| access.is_plain() && access.ty.bytes() == bytes);
            let (source, target) = (
                aliases.location(function, load)?,
                aliases.location(function, store)?,
            );
            (is_alike && aliases.are_in_different_objects(&source, &target))
                .then(|| Filling::CopyOf(function[load].args[0]))?
        }
        _ => return None,
    };

    let walker = |address| {
        let steps_up = |counter: &&Counter| {
            counter.scale_of(function, address).is_some_and(|scale| {
            matches!(scale, Scale::Number(scale) if scale * counter.step == bytes.into())
        })
        };
        counters.iter().find(steps_up)
    };
    let (target, source) = (
        walker(to)?,
        match filling {
            Filling::Byte(_) => None,
            Filling::CopyOf(from) => Some(walker(from)?),
        },
    );
    let rounds = counters
        .iter()
        .find_map(|counter| counter.rounds(function))?;

    let (word, mut builder) = (function.pointer_type(), function.at_end(target.preheader));
    builder.origin = builder[store].origin;
    let to = target.evaluate(&mut builder, to, target.start);
    let size = builder.binary_with(Op::Mul, rounds, bytes);
    let (op, from) = match (filling, source) {
        (Filling::CopyOf(from), Some(source)) => (
            Op::MemCopy,
            source.evaluate(&mut builder, from, source.start),
        ),
        (Filling::Byte(byte) | Filling::CopyOf(byte), _) => {
            (Op::MemSet, builder.resize(byte, word, false))
        }
    };
    builder.emit(Instruction::new(op, &[to, from, size]).with(Detail::Align(1)));
    function.remove(store);
    Some(())
}

/// The byte of which a stored `value` consists.
fn repeated_byte(function: &mut Function, each: Loop, value: Value, bytes: u32) -> Option<Value> {
    if bytes == 1 {
        return is_invariant(function, each, value).then_some(value);
    }
    let all = function.as_number(value)?.to_le_bytes();
    let is_repeated = all[..bytes as usize].iter().all(|&byte| byte == all[0]);
    is_repeated.then(|| function.number(function.pointer_type(), all[0]))
}
