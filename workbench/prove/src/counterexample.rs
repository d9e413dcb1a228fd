//! Turns a claim that could not be shown into an input, and tries that in the interpreter.
//!
//! Only what the interpreter confirms is reported, so neither a fault in the terms nor one in the
//! solver can blame a pass that is right.

use callpipe_interpret::isolated::{
    Fault, Number, Outcome, Provenance, Scene, Side, Storage, compare,
};
use callpipe_ir::Op;
use rustc_hash::FxHashMap;

use crate::decide::Decider;
use crate::encoder::Encoder;
use crate::obligation::{Obligation, lies_within};
use crate::product::{Trail, Walk};
use crate::segment::{Hazard, Risk};
use crate::solver::Model;
use crate::term::{Kind, Plane, Term};
use crate::value::Symbolic;

/// The most instructions that a counterexample may run before the change.
const MAX_STEPS: u64 = 200_000;

/// Only this many accesses are steered towards sensible addresses.
const MAX_STEERED: usize = 24;

/// An input that makes `obligation` false, and on which the interpreter sees the versions differ.
pub fn search(
    encoder: &Encoder,
    decider: &Decider,
    walk: &Walk,
    obligation: &Obligation,
) -> Option<Fault> {
    let (terms, violation) = (encoder.terms, obligation.violation(encoder));
    let results = walk.trails.iter().filter_map(|trail| match trail {
        Trail::Event { result, .. } => *result,
        _ => None,
    });
    let inputs: Vec<_> = arguments(encoder).chain(results).collect();
    let no_poison = terms.not(terms.any_of(inputs.iter().map(|input| input.poison)));
    let [all, latest] = [&walk.accesses, &obligation.setting.touched]
        .map(|accesses| are_sensible(encoder, accesses));
    let wanted: Vec<_> = inputs
        .iter()
        .map(|input| input.bits)
        .chain(encoder.addresses.iter().copied())
        .collect();
    // The terms allow more than the interpreter does, such as loads from 0. An input without
    // poison is also the easier to understand.
    let mut wishes = vec![
        terms.and(all, no_poison),
        terms.and(latest, no_poison),
        all,
        latest,
    ];
    wishes.dedup();
    wishes
        .into_iter()
        .take_while(|_| !decider.is_exhausted())
        .find_map(|wish| {
            let model = decider.example(&[&violation[..], &[wish]].concat(), &wanted)?;
            match compare(
                encoder.pair,
                scene(encoder, walk, obligation.setting.trail, &model),
                MAX_STEPS,
            ) {
                Outcome::Differ(fault) => Some(*fault),
                _ => None,
            }
        })
}

fn arguments(encoder: &Encoder) -> impl Iterator<Item = Symbolic> {
    let count = encoder
        .pair
        .function(Side::Before)
        .signature()
        .parameters
        .len();
    (0..count).map(|position| encoder.argument(Side::Before, position))
}

/// Whether the accesses stay in their objects, and keep their promises not to overlap.
fn are_sensible(encoder: &Encoder, accesses: &[Hazard]) -> Term {
    let (terms, objects) = (encoder.terms, &encoder.pair.objects);
    let (mut wishes, mut earlier) = (Vec::new(), Vec::new());
    for &Hazard { guard, risk } in accesses.iter().take(MAX_STEERED) {
        let Risk::Access {
            address,
            size,
            writes,
            provenance,
            tag,
        } = risk
        else {
            continue;
        };
        let is_in = |start, length: u64| {
            lies_within(
                terms,
                (address, size),
                (start, terms.number(start, length.into())),
            )
        };
        let is_in_object =
            |index: usize| is_in(encoder.addresses[index], objects[index].sure_size());
        let place = match provenance {
            Some(Provenance::Slot(index) | Provenance::Global(index)) => {
                is_in_object(index as usize)
            }
            _ => {
                let globals = (0..objects.len()).filter(|&index| {
                    matches!(objects[index].storage, Storage::Global)
                        && objects[index].size.is_some()
                });
                let slots = encoder
                    .shared_slots()
                    .into_iter()
                    .filter(|_| provenance.is_none())
                    .map(|(start, length)| is_in(start, length));
                terms.any_of(
                    globals
                        .take(4)
                        .map(is_in_object)
                        .chain(slots)
                        .chain([is_in(terms.number(address, 0x1_0000), 0x800_0000)]),
                )
            }
        };
        let is_aligned = match terms.as_constant(size) {
            Some(size @ (2 | 4 | 8))
                if provenance.is_none_or(|it| matches!(it, Provenance::Argument(_)))
                    && accesses.len() == 1 =>
            {
                terms.not(terms.is_nonzero(terms.extract(address, 0, size.ilog2())))
            }
            _ => terms.less(false, size, terms.number(size, 256)),
        };
        wishes.push(terms.implies(guard, terms.and(place, is_aligned)));
        for &(other_guard, other, other_size, wrote, other_tag) in &earlier {
            if (writes || wrote) && tag.is_apart_from(other_tag) {
                let overlaps = [(address, other, other_size), (other, address, size)]
                    .map(|(a, b, size)| terms.less(false, terms.subtract(a, b), size));
                wishes.push(terms.not(terms.all_of([guard, other_guard, terms.any_of(overlaps)])));
            }
        }
        earlier.push((guard, address, size, writes, tag));
    }
    terms.all_of(wishes)
}

/// The scene that `model` describes, with the events along `trail`.
fn scene(encoder: &Encoder, walk: &Walk, mut trail: usize, model: &Model) -> Scene {
    let terms = encoder.terms;
    let bits = |term: Term| {
        model
            .get(&term)
            .copied()
            .or(terms.as_constant(term))
            .unwrap_or(0)
    };
    let signed = |term: Term| {
        terms
            .as_signed(terms.constant(terms.width(term), bits(term)))
            .expect("it is a constant")
    };
    let number = |value: Symbolic| Number::new(signed(value.bits), bits(value.poison) != 0);
    let mut events = Vec::new();
    loop {
        trail = match walk.trails[trail] {
            Trail::Start => break,
            Trail::Merge {
                selector,
                then,
                otherwise,
            } => {
                if bits(selector) != 0 {
                    then
                } else {
                    otherwise
                }
            }
            Trail::Event {
                previous,
                result,
                memory,
            } => {
                events.push((result, memory));
                previous
            }
        };
    }
    let mut scene = Scene::new(encoder.pair);
    scene
        .arguments
        .extend(arguments(encoder).map(number).enumerate());
    scene.addresses = encoder
        .addresses
        .iter()
        .map(|&address| bits(address) as u64)
        .collect();
    let mut epochs = FxHashMap::from_iter([(encoder.first_memory(), 0)]);
    for (event, (result, memory)) in (1..).zip(events.into_iter().rev()) {
        scene
            .results
            .extend(result.map(|result| (event, number(result))));
        epochs.extend(memory.map(|memory| (memory, event)));
    }
    let mut in_model = Vec::from_iter(model.keys().copied());
    in_model.sort_unstable();
    // Where reads overlap in part the model may contradict itself. The earliest then counts.
    for term in in_model.into_iter().rev() {
        let args = terms.args(term);
        match terms.kind(term) {
            Kind::Read(Plane::Bits, _)
                if let Some(&epoch) = epochs.get(&terms.name_of(args[0])) =>
            {
                for place in 0..terms.width(term) / 8 {
                    let address = (bits(args[1]) as u64).wrapping_add(place.into());
                    scene
                        .memory
                        .insert((epoch, address), (bits(term) >> (8 * place)) as u8);
                }
            }
            Kind::Uninterpreted(function)
                if function == Op::Call as u32 && args.iter().all(|&arg| terms.width(arg) > 0) =>
            {
                scene
                    .answers
                    .insert(args.iter().map(|&arg| signed(arg)).collect(), signed(term));
            }
            _ => {}
        }
    }
    scene
}
