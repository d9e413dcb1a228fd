//! Scalar expansion: gives a scalar a place in memory for each iteration of a loop, so that the
//! loop can be split between the statements that share it.
//!
//! A sum that ends up in `c[j]` is kept there from the start. Any other scalar gets an array on the
//! stack. The loop is then run in strips, so that the array has a fixed size.

use callpipe_core::Origin;
use callpipe_ir::{Access, Detail, Instruction, MemoryType, Op, Type};

use crate::locality::Stride;
use crate::order::Dependences;
use crate::reshape::strip_mine;
use crate::sum::Sum;
use crate::tree::{
    Array, Base, Element, Loop, Nest, Node, Operand, Range, Scalar, Step, mentions, references,
    within,
};

/// The most arrays that one loop may add to the frame.
const TEMPORARIES: usize = 6;

/// Expands `scalars`, which are private to an iteration of `each`. If that takes strips of `length`,
/// `strips` becomes the loop that must go around `each`. Gives `None` if it cannot be done.
pub fn expand(
    nest: &mut Nest,
    around: &[Range],
    each: &mut Loop,
    scalars: &[Scalar],
    (length, strips): (i128, &mut Option<Range>),
) -> Option<()> {
    let mut homeless = Vec::new();
    for &scalar in scalars {
        match final_home(nest, around, each, scalar) {
            Some((access, element)) => keep_in(nest, &mut each.body, scalar, access, &element),
            None => homeless.push(scalar),
        }
    }
    if homeless.is_empty() {
        return Some(());
    }
    if homeless.len() > TEMPORARIES || each.range.step != 1 {
        return None;
    }
    let length = match each.range.most_iterations() {
        Some(count) if count <= length && each.range.lower.len() == 1 => count.max(1),
        _ => {
            *strips = Some(strip_mine(
                nest,
                &each.range.clone(),
                &mut each.range,
                length,
            ));
            length
        }
    };
    let position = Sum::from(each.var()) - &each.range.lower[0];
    for scalar in homeless {
        let ty = nest.scalars[scalar.0].0;
        if !matches!(ty, Type::I32 | Type::I64 | Type::F32 | Type::F64) {
            return None;
        }
        let element = Element {
            array: nest.arrays.len(),
            offset: &position * i128::from(ty.bytes()),
            subscripts: vec![position.clone()],
            time: Vec::new(),
        };
        let base = Base::Temporary(length as u64 * u64::from(ty.bytes()));
        nest.arrays.push(Array {
            base,
            is_written: true,
        });
        keep_in(nest, &mut each.body, scalar, Access::new(ty), &element);
    }
    Some(())
}

/// An element that each iteration stores to once it is done with `scalar`, and that it does not
/// touch while the scalar is in use.
fn final_home(
    nest: &Nest,
    around: &[Range],
    each: &Loop,
    scalar: Scalar,
) -> Option<(Access, Element)> {
    let is_mentioned = |node: &Node| mentions(std::slice::from_ref(node), scalar);
    let (first, last) = (
        each.body.iter().position(is_mentioned)?,
        each.body.iter().rposition(is_mentioned)?,
    );
    let inside = within(around, &each.range);
    let dependences = Dependences::new(nest, &inside);
    (last..each.body.len()).find_map(|position| {
        let Node::Step(step) = &each.body[position] else {
            return None;
        };
        let access = step.instruction.access().filter(|_| step.is_store())?;
        let mut all = references(&each.body[first..=position]);
        let store = all.pop()?;
        let fits = access.ty.value_type() == nest.scalars[scalar.0].0
            && !matches!(
                access.ty,
                MemoryType::S8 | MemoryType::U8 | MemoryType::S16 | MemoryType::U16
            )
            && store.stride(each.var()) == Stride::Unit
            && !all
                .iter()
                .any(|other| dependences.may_conflict(other, &store));
        fits.then(|| (access, store.element.clone()))
    })
}

/// Makes each use of `scalar` a load of `element`, and each assignment a store.
fn keep_in(
    nest: &mut Nest,
    nodes: &mut Vec<Node>,
    scalar: Scalar,
    access: Access,
    element: &Element,
) {
    let (ty, name) = nest.scalars[scalar.0];
    for mut node in std::mem::take(nodes) {
        let origin = node.origin();
        for operand in node.operands_mut() {
            if *operand == Operand::Scalar(scalar) {
                let loaded = nest.add_scalar(ty, name);
                nodes.push(transfer(Op::Load, loaded, access, element, origin));
                *operand = Operand::Scalar(loaded);
            }
        }
        for body in node.bodies_mut() {
            keep_in(nest, body, scalar, access, element);
        }
        match &mut node {
            Node::Loop(each) => each.carried.retain(|&other| other != scalar),
            Node::Step(step) if step.result == Some(scalar) => {
                let made = nest.add_scalar(ty, name);
                step.result = Some(made);
                nodes.push(node);
                nodes.extend(store_frozen(nest, made, access, element, origin));
                continue;
            }
            _ => {}
        }
        nodes.push(node);
    }
}

/// A store that the program does not make. It may never have used `value`, and poison must not be stored.
pub fn store_frozen(
    nest: &mut Nest,
    value: Scalar,
    access: Access,
    element: &Element,
    origin: Origin,
) -> [Node; 2] {
    let (ty, name) = nest.scalars[value.0];
    let (frozen, freeze) = (nest.add_scalar(ty, name), Instruction::new(Op::Freeze, &[]));
    [
        Node::Step(Step::new(
            freeze,
            Some(frozen),
            [Operand::Scalar(value)],
            origin,
        )),
        transfer(Op::Store, frozen, access, element, origin),
    ]
}

/// A load of `element` into `scalar`, or a store the other way.
fn transfer(op: Op, scalar: Scalar, access: Access, element: &Element, origin: Origin) -> Node {
    let instruction = Instruction::new(op, &[]).with(Detail::Access(access));
    let mut step = match op {
        Op::Load => Step::new(instruction, Some(scalar), [], origin),
        _ => Step::new(instruction, None, [Operand::Scalar(scalar)], origin),
    };
    step.element = Some(Box::new(element.clone()));
    Node::Step(step)
}
