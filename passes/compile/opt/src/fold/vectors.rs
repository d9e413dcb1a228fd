//! Follows lanes through the instructions that only move them.
//!
//! A vector that is built or read one lane at a time thus becomes one `pack`, `splat` or `shuffle`,
//! or no vector at all.

use callpipe_analysis::User;
use callpipe_ir::{Constant, Detail, Function, Inst, Lane, Op, Type, Value, VectorType};

use super::instruction::Simpler;

/// A lane is followed back through this many shuffles.
const MOST_SHUFFLES: usize = 64;

pub fn simplify(function: &mut Function, inst: Inst, ty: Type) -> Option<Simpler> {
    let args = function[inst].args.clone();
    match (function[inst].op, ty.as_vector()) {
        (Op::Splat, _) => function.as_number(args[0]).map(Simpler::Number),
        (Op::Extract, _) => extract(function, inst, args[0], args[1]),
        (Op::Pack, Some(ty)) => pack(function, inst, ty, &args),
        (Op::Shuffle, Some(ty)) => shuffle(function, inst, ty, &args),
        (Op::Reinterpret, Some(ty)) => reinterpret(function, ty, args[0]),
        _ => None,
    }
}

/// The two vectors and the picks of the `shuffle` that made `value`.
fn as_shuffle(function: &Function, value: Value) -> Option<(&[Value], &[u16])> {
    let instruction = &function[function.defining_inst(value)?];
    match &instruction.detail {
        Detail::Shuffle(picks) => Some((&instruction.args, picks)),
        _ => None,
    }
}

/// A scalar whose low bits are the lane, if the vector was made of scalars.
fn scalar_in(function: &mut Function, vector: Value, index: usize) -> Option<Value> {
    let scalar = function.vector_type_of(vector).lane().scalar();
    match (function.as_constant(vector), function.operation(vector)) {
        (Some(Constant::Number(number)), _) => Some(function.number(scalar, number)),
        (Some(_), _) => Some(function.number(scalar, 0)),
        (_, Some((Op::Splat, &[scalar]))) => Some(scalar),
        (_, Some((Op::Pack, scalars))) => scalars.get(index).copied(),
        _ => None,
    }
}

fn extract(function: &mut Function, inst: Inst, vector: Value, index: Value) -> Option<Simpler> {
    let (mut source, ty) = (vector, function.vector_type_of(vector));
    let mut index = usize::try_from(function.as_number(index)?).ok()?;
    for _ in 0..MOST_SHUFFLES {
        let Some((vectors, picks)) = as_shuffle(function, source) else {
            break;
        };
        let count = function.vector_type_of(vectors[0]).count() as usize;
        let pick = usize::from(*picks.get(index)?);
        (source, index) = (vectors[pick / count], pick % count);
    }
    let (scalar, lane) = (scalar_in(function, source, index)?, ty.lane().memory_type());
    Some(Simpler::Value(match function.as_number(scalar) {
        Some(number) => function.number(lane.value_type(), lane.wrap(number)),
        None => function.before(inst).narrow(scalar, lane),
    }))
}

/// `scalar` without an extension that leaves the bits of a `lane` as they are.
fn unextended(function: &Function, scalar: Value, lane: Lane) -> Value {
    match (function.operation(scalar), lane) {
        (Some((Op::SExt8, &[inner])), Lane::I8) => inner,
        (Some((Op::SExt16, &[inner])), Lane::I8 | Lane::I16) => inner,
        _ => scalar,
    }
}

fn pack(function: &mut Function, inst: Inst, ty: VectorType, scalars: &[Value]) -> Option<Simpler> {
    if scalars.iter().all(|&scalar| scalar == scalars[0]) {
        return Some(Simpler::Value(function.before(inst).splat(ty, scalars[0])));
    }
    let (mut sources, mut picks) = (Vec::new(), Vec::new());
    for &scalar in scalars {
        let (Op::Extract, &[source, index]) =
            function.operation(unextended(function, scalar, ty.lane()))?
        else {
            return None;
        };
        if !sources.contains(&source) {
            sources.push(source);
        }
        let (from, index) = (function.vector_type_of(source), function.as_number(index)?);
        if sources.len() > 2
            || from != function.vector_type_of(sources[0])
            || from != ty.with_count(from.count())
            || !(0..from.count().into()).contains(&index)
        {
            return None;
        }
        picks.push(index as u16 + u16::from(source != sources[0]) * from.count() as u16);
    }
    let (first, second) = (sources[0], sources[sources.len() - 1]);
    let mut code = function.before(inst);
    Some(Simpler::Value(match is_in_order(&picks, 0) {
        true if code.vector_type_of(first) == ty => first,
        _ => code.shuffle(first, second, picks),
    }))
}

fn is_in_order(picks: &[u16], first: u16) -> bool {
    picks.iter().copied().eq(first..first + picks.len() as u16)
}

fn shuffle(function: &mut Function, inst: Inst, ty: VectorType, args: &[Value]) -> Option<Simpler> {
    let picks = as_shuffle(function, function[inst].result?)?.1.to_vec();
    let from = function.vector_type_of(args[0]);
    let count = from.count() as u16;
    if let Some(&(_, whole)) = [(0, args[0]), (count, args[1])]
        .iter()
        .find(|&&(first, _)| from == ty && is_in_order(&picks, first))
    {
        return Some(Simpler::Value(whole));
    }
    // Rearranging a `pack` is cheaper than making a second one, unless that is of constants.
    let is_shared = |&arg: &Value| match function.operation(arg) {
        Some((Op::Pack, scalars)) => {
            !scalars.iter().all(|&it| function.is_constant(it))
                && (function.users(arg).iter()).any(|&user| user != User::Inst(inst))
        }
        _ => false,
    };
    let is_of_scalars = |&arg: &Value| {
        function.is_constant(arg)
            || matches!(function.operation(arg), Some((Op::Splat | Op::Pack, _)))
    };
    if !args.iter().all(is_of_scalars) || args.iter().any(is_shared) {
        return None;
    }
    let scalar = |&pick: &u16| {
        scalar_in(
            function,
            args[usize::from(pick / count)],
            (pick % count).into(),
        )
    };
    let scalars = picks.iter().map(scalar).collect::<Option<_>>()?;
    Some(Simpler::Operation(Op::Pack, scalars))
}

fn reinterpret(function: &mut Function, to: VectorType, vector: Value) -> Option<Simpler> {
    let from = function.vector_type_of(vector);
    match (function.as_number(vector), function.operation(vector)) {
        _ if from == to => return Some(Simpler::Value(vector)),
        (Some(number @ (0 | -1)), _) => return Some(Simpler::Number(number)),
        (_, Some((Op::Reinterpret, &[inner]))) => {
            return Some(Simpler::Operation(Op::Reinterpret, [inner][..].into()));
        }
        _ if from.is_scalable() => return None,
        _ => {}
    }
    let mut bytes = Vec::new();
    for index in 0..from.count() as usize {
        let scalar = scalar_in(function, vector, index)?;
        bytes.extend(&function.as_number(scalar)?.to_le_bytes()[..from.lane().bytes() as usize]);
    }
    let lane = |bytes: &[u8]| {
        let bits = (bytes.iter().rev()).fold(0, |bits, &byte| bits << 8 | i128::from(byte));
        function.number(to.lane().scalar(), bits)
    };
    let scalars = bytes.chunks(to.lane().bytes() as usize).map(lane).collect();
    Some(Simpler::Operation(Op::Pack, scalars))
}
