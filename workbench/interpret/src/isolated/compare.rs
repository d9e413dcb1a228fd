//! Decides whether one run refines another, and puts the first difference into words.

use std::collections::BTreeSet;

use callpipe_core::{Name, Origin};
use callpipe_ir::{Op, Type, evaluate};

use super::memory::Byte;
use super::run::{Action, Event, Input, Stop, Trace, run};
use super::scene::is_nan;
use super::{Number, Pair, Provenance, Role, Scene, Side};

/// The version after the change may take this many times the steps, and `SPARE_STEPS` more, before
/// it counts as one that does not end.
const MAX_SLOWDOWN: u64 = 100;
const SPARE_STEPS: u64 = 1_000_000;

/// The most values of memory and results of calls that a fault lists.
const MAX_INPUTS: usize = 16;

/// An input on which the versions differ.
#[derive(Clone, Debug)]
pub struct Fault {
    /// Each argument, and each thing that the function read from outside.
    pub input: Vec<String>,
    /// What the function did before the change.
    pub before: String,
    /// What it does after.
    pub after: String,
    /// Where it does that.
    pub origin: Origin,
    /// The functions that one version calls there, and the other does not.
    pub callees: Vec<Name>,
}

/// How two runs compare.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The version after refines the one before, as far as that could be followed.
    Agree,
    /// The run was cut short before anything could be compared.
    Nothing,
    /// It does not.
    Differ(Box<Fault>),
}

/// Runs both versions in `scene`, the one before for at most `max_steps`.
pub fn compare(pair: &Pair, mut scene: Scene, max_steps: u64) -> Outcome {
    let before = run(pair, &mut scene, None, max_steps);
    if before.events.is_empty() {
        return Outcome::Nothing;
    }
    let after = run(
        pair,
        &mut scene,
        Some(&before),
        before.steps * MAX_SLOWDOWN + SPARE_STEPS,
    );
    let words = Words {
        pair,
        scene: &scene,
    };
    for (index, expected) in before.events.iter().enumerate() {
        let describe = |event, side| words.event(event, side);
        let (said, other, origin) = match (after.events.get(index), &after.stop) {
            (Some(event), _) if words.shows_other_slots(expected, event) && index == 0 => {
                return Outcome::Nothing;
            }
            (Some(event), _) if words.shows_other_slots(expected, event) => break,
            (Some(event), _) if !words.actions_agree(expected, event) => (
                describe(expected, Side::Before),
                describe(event, Side::After),
                event.origin,
            ),
            (Some(event), _) => match words.first_difference(expected, event) {
                None => continue,
                Some(address) => {
                    let with_memory = |event, side| {
                        format!(
                            "{}, with {}",
                            describe(event, side),
                            words.memory(event, address)
                        )
                    };
                    (
                        with_memory(expected, Side::Before),
                        with_memory(event, Side::After),
                        event.origin,
                    )
                }
            },
            (None, Some(Stop::Undefined(origin, what))) => (
                describe(expected, Side::Before),
                format!("{what}: undefined behaviour"),
                *origin,
            ),
            (None, Some(Stop::OutOfSteps)) => {
                let still = format!("is still running after {} steps", after.steps - 1);
                (
                    describe(expected, Side::Before),
                    still,
                    pair.function(Side::After).origin,
                )
            }
            (None, _) if index == 0 => return Outcome::Nothing,
            (None, _) => break,
        };
        let input = words.input([&before, &after], index);
        let events = [Some(expected), after.events.get(index)];
        let [old, new] = [0, 1].map(|side| match events[side]?.action {
            Action::Instruction(inst) => pair.functions[side].callee(inst),
            _ => None,
        });
        let callees = if old == new {
            Vec::new()
        } else {
            old.into_iter().chain(new).collect()
        };
        return Outcome::Differ(Box::new(Fault {
            callees,
            input,
            before: said,
            after: other,
            origin,
        }));
    }
    Outcome::Agree
}

fn refines(ty: Type, before: &Number, after: &Number) -> bool {
    let is_either_any_nan = before.is_any_nan || after.is_any_nan;
    let bits_agree = (before.bits ^ after.bits) & !i128::from(before.undefined) == 0
        || is_either_any_nan && is_nan(ty, before.bits) && is_nan(ty, after.bits);
    before.is_poison || !after.is_poison && after.undefined & !before.undefined == 0 && bits_agree
}

struct Words<'a> {
    pair: &'a Pair<'a>,
    scene: &'a Scene,
}

impl Words<'_> {
    /// Whether the events show different slots in the same place, of which one may be the other
    /// under a new name. What follows cannot then be compared.
    fn shows_other_slots(&self, before: &Event, after: &Event) -> bool {
        let operands = before
            .operands
            .iter()
            .zip(&after.operands)
            .map(|((_, old), (_, new))| (old.provenance, new.provenance));
        let bytes = before.memory.iter().filter_map(|(address, old)| {
            Some((old.provenance, after.memory.get(address)?.provenance))
        });
        operands.chain(bytes).any(|pointers| match pointers {
            (Some(Provenance::Slot(old)), Some(Provenance::Slot(new))) => {
                old != new && !(self.pair.is_kept(old) && self.pair.is_kept(new))
            }
            _ => false,
        })
    }

    fn actions_agree(&self, before: &Event, after: &Event) -> bool {
        let [old, new] = &self.pair.functions;
        let are_alike = match (before.action, after.action) {
            (Action::Instruction(a), Action::Instruction(b)) => Role::look_alike(&old[a], &new[b]),
            (a, b) => a == b,
        };
        // A `return` with no operand gives an undefined value.
        let undefined = Number::undefined();
        are_alike
            && before
                .operands
                .iter()
                .enumerate()
                .all(|(index, (ty, number))| {
                    refines(
                        *ty,
                        number,
                        after.operands.get(index).map_or(&undefined, |it| &it.1),
                    )
                })
    }

    /// The byte that an event sees, unless it is one that nothing has looked at.
    fn byte(&self, event: &Event, address: u64) -> Option<Byte> {
        match (
            event.memory.get(&address),
            event.history.epoch(self.pair, self.scene, address),
        ) {
            (Some(&byte), _) => Some(byte),
            (None, None) => Some(Byte::UNSET),
            (None, Some(epoch)) => (self.scene.memory.get(&(epoch, address))).map(|&bits| Byte {
                bits,
                ..Byte::default()
            }),
        }
    }

    fn first_difference(&self, before: &Event, after: &Event) -> Option<u64> {
        let addresses: BTreeSet<u64> = before
            .memory
            .keys()
            .chain(after.memory.keys())
            .copied()
            .collect();
        let holds_nan = |event, start: u64, ty: Type| {
            let bytes = (0..u64::from(ty.bits() / 8)).map(|place| {
                self.byte(event, start.wrapping_add(place))
                    .unwrap_or_default()
            });
            is_nan(ty, Byte::join(&bytes.collect::<Vec<_>>(), ty.into()).bits)
        };
        addresses.into_iter().find(|&address| {
            match (self.byte(before, address), self.byte(after, address)) {
                (Some(old), Some(new)) if let Some((ty, place)) = old.nan.or(new.nan) => {
                    let start = address.wrapping_sub(place.into());
                    holds_nan(before, start, ty) != holds_nan(after, start, ty)
                        && old.undefined == 0
                }
                (Some(old), Some(new)) => {
                    (new.undefined | old.bits ^ new.bits) & !old.undefined != 0
                }
                // What was there at first can be anything else.
                (old, _) => old.is_none_or(|old| old.undefined != !0),
            }
        })
    }

    fn memory(&self, event: &Event, address: u64) -> String {
        let byte = match self.byte(event, address) {
            None => "the old byte".into(),
            Some(byte) if byte.undefined != 0 => "an undefined byte".into(),
            Some(byte) => format!("the byte {:#04x}", byte.bits),
        };
        format!("{byte} at {}", self.address(address))
    }

    fn address(&self, address: u64) -> String {
        match self.scene.object_at(self.pair, address) {
            None => format!("{address:#x}"),
            Some(index) => match address - self.scene.addresses[index] {
                0 => self.pair.objects[index].name.clone(),
                offset => format!("{}+{offset}", self.pair.objects[index].name),
            },
        }
    }

    fn number(&self, ty: Type, number: &Number) -> String {
        let address = ty.unsigned(number.bits) as u64;
        match ty {
            _ if number.is_poison => "poison".into(),
            _ if number.undefined == -1 => "undef".into(),
            _ if number.undefined != 0 => format!(
                "{} with the bits {:#x} undefined",
                number.bits, number.undefined
            ),
            Type::F32 => format!("{:?}", f32::from_bits(number.bits as u32)),
            _ if ty.is_float() => {
                let double =
                    evaluate(Op::FConvert, ty, Type::F64, &[number.bits]).expect("it converts");
                let is_exact =
                    evaluate(Op::FConvert, Type::F64, ty, &[double]) == Some(number.bits);
                match ty == Type::F64 || is_exact {
                    true => format!("{:?}", f64::from_bits(double as u64)),
                    false => format!("{:#x}", ty.unsigned(number.bits)),
                }
            }
            _ if ty != self.pair.pointer_type() => number.bits.to_string(),
            _ if self.scene.object_at(self.pair, address).is_some() => self.address(address),
            _ if self
                .scene
                .memory
                .keys()
                .any(|&(_, used)| used.wrapping_sub(address) < 64) =>
            {
                self.address(address)
            }
            _ => number.bits.to_string(),
        }
    }

    fn event(&self, event: &Event, side: Side) -> String {
        let operands: Vec<_> = event
            .operands
            .iter()
            .map(|(ty, number)| self.number(*ty, number))
            .collect();
        match event.action {
            Action::Trap => "traps".into(),
            Action::Return => ["returns".into()]
                .iter()
                .chain(&operands)
                .cloned()
                .collect::<Vec<_>>()
                .join(" "),
            Action::Instruction(inst) => match self.pair.function(side)[inst].op {
                Op::Call => format!("calls {}({})", operands[0], operands[1..].join(", ")),
                op => format!("does `{op}` with ({})", operands.join(", ")),
            },
        }
    }

    /// What the runs took from the scene before they had made more than `events` events.
    fn input(&self, traces: [&Trace; 2], events: usize) -> Vec<String> {
        let function = self.pair.function(Side::Before);
        let parameters = function.parameters(function.entry()).iter().enumerate();
        let mut lines: Vec<_> = parameters
            .map(|(position, &parameter)| {
                let name = function
                    .name_of(parameter)
                    .map_or(format!("argument {}", position + 1), |name| {
                        name.to_string()
                    });
                format!(
                    "{name} = {}",
                    self.number(
                        function.type_of(parameter),
                        &self.scene.arguments[&position]
                    )
                )
            })
            .collect();
        let limit = lines.len() + MAX_INPUTS;
        for (function, trace) in self.pair.functions.iter().zip(traces) {
            for input in &trace.inputs {
                let line = match input {
                    Input::Memory {
                        epoch,
                        address,
                        ty,
                        value,
                    } if *epoch <= events => {
                        let when = if *epoch == 0 {
                            String::new()
                        } else {
                            format!(" after call {epoch}")
                        };
                        format!(
                            "[{}] = {}{when}",
                            self.address(*address),
                            self.number(*ty, value)
                        )
                    }
                    Input::Result { event, inst, value } if *event <= events => {
                        let what = function
                            .callee(*inst)
                            .map_or(function[*inst].op.to_string(), |name| format!("@{name}"));
                        let ty = function.type_of(function[*inst].result.expect("it gave one"));
                        format!("call {event}, {what}, gives {}", self.number(ty, value))
                    }
                    _ => continue,
                };
                if lines.len() == limit {
                    lines.push("and more".into());
                    return lines;
                } else if !lines.contains(&line) {
                    lines.push(line);
                }
            }
        }
        lines
    }
}
