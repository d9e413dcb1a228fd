//! The `vectorise` pass: runs several iterations of an innermost loop at once.
//!
//! ```text
//!   for (i = 0; i < n; i++)             for (i = 0; i + 8 <= n; i += 8)
//!       a[i] = b[i] * k;          =>        a[i..i+8] = b[i..i+8] * splat(k);
//!                                       for (; i < n; i++) a[i] = b[i] * k;
//! ```
//!
//! | Step | Asks |
//! |---|---|
//! | [`shape`] | Is the trip count known when the loop starts? |
//! | [`streams`] | How does each address move? |
//! | [`dependences`] | May the iterations overlap, and what must be checked to know? |
//! | [`body`], [`reductions`] | What does one lane do, with masks in the place of branches? |
//! | [`stage`] | What is the vector loop for some number of lanes? |
//! | [`skeleton`] | How are the checks, the vector loops and the remainder joined? |
//!
//! The number of lanes is found by writing the loop for each candidate, and pricing what comes out.

mod body;
mod dependences;
mod reductions;
mod shape;
mod skeleton;
mod stage;
mod streams;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Reverse;

use callpipe_analysis::transform::add_preheaders;
use callpipe_analysis::{Aliases, Frequencies, Loop, PassContext, VectorUnit, options, ssa_pass};
use callpipe_core::Origin;
use callpipe_ir::{Function, Lane, Op, VectorType};

use crate::price;
use crate::widen::Widths;
use body::{Body, Carried};
use dependences::Dependences;
use shape::Shape;
use stage::Stage;
use streams::{Form, Streams};

ssa_pass!(
    "vectorise",
    "Loop vectorisation: runs several iterations of an innermost loop at once",
    run,
    Options
);

options! {
    /// Takes only the loops that need no check, mask or shuffle, and makes one vector loop of each.
    cheap: bool = false,
    /// Lets sums and products of floats be rounded in another order, as `-ffast-math` does.
    reassociate: bool = false,
    /// The most checks for overlap before one loop.
    checks: usize = 64,
    /// The most instructions in a loop.
    size: usize = 600,
    /// The most lanes.
    lanes: u32 = 64,
    /// The most that a vector loop may cost, in percent of the scalar one.
    threshold: u32 = 80,
}

/// Why a loop is left alone, to follow "because".
type Refusal = Cow<'static, str>;

/// A processor runs about this many simple instructions while a sum of floats waits for the last.
const FLOAT_LATENCY: u32 = 10;

/// All that is known of a loop that may be vectorised.
struct Plan {
    origin: Origin,
    shape: Shape,
    streams: Streams,
    dependences: Dependences,
    body: Body,
    widths: Widths,
    /// Whether the scalar loop must run the last iteration, as when its values are used afterwards.
    needs_last_iteration: bool,
    /// Whether scalable vectors do the iterations that are left over at once, under a mask.
    masks_remainder: bool,
    most_pointers: usize,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let Some(unit) = &cx.costs.vectors else {
        return;
    };
    add_preheaders(function);
    let (loops, aliases) = (function.loops(), OnceCell::new());
    let frequencies = function.profile.map(|_| Frequencies::new(function));
    let mut chosen = Vec::new();
    // Edges change only after all loops are planned, so that the analyses stay good.
    for each in loops.all().filter(|&each| loops.height(each) == 1) {
        let origin = function.terminator(function.last_common_block(each)).origin;
        let outcome = match frequencies
            .as_ref()
            .is_some_and(|it| it.is_cold(loops.header(each)))
        {
            true => Err("the profile says that it hardly runs".into()),
            false => Plan::new(function, each, origin, &aliases, unit, cx)
                .and_then(|plan| Ok((plan.choose_lanes(function, unit, cx)?, plan))),
        };
        match outcome {
            Ok((shapes, plan)) => {
                cx.changed(origin, "vectorised", || plan.describe(&shapes));
                chosen.push((shapes, plan));
            }
            Err(why) => cx.remark(origin, || {
                format!("did not vectorise this loop, because {why}")
            }),
        }
    }
    if !chosen.is_empty() {
        let first_new = function.inst_bound();
        // A loop's addresses may be written in terms of an earlier loop's values, which that must
        // then still compute. So the later loop goes first.
        let flow = function.control_flow();
        chosen.sort_by_key(|(_, plan)| Reverse(flow.position(plan.shape.header())));
        let mut bypasses = Vec::new();
        for (shapes, plan) in &mut chosen {
            plan.needs_last_iteration |= plan.shape.leaks_values(function);
            bypasses.extend(skeleton::build(function, plan, shapes).map(|it| (&*plan, it)));
        }
        skeleton::repair(function, &bypasses);
        skeleton::tidy(function, first_new);
    }
}

impl Plan {
    fn new<'a>(
        function: &mut Function,
        each: Loop,
        origin: Origin,
        aliases: &OnceCell<Aliases<'a>>,
        unit: &VectorUnit,
        cx: &PassContext<'a, Options>,
    ) -> Result<Self, Refusal> {
        let options = cx.options;
        if function.loop_insts(each).nth(options.size).is_some() {
            return Err("it is too large".into());
        }
        shape::hoist_bound(function, each);
        let shape = Shape::new(function, cx.header, each)?;
        let mut streams = Streams::new(function, cx.header, &shape, unit)?;
        dependences::hoist_loads(&mut streams.all);
        let aliases = aliases.get_or_init(|| Aliases::new(function, cx.header));
        let dependences = Dependences::new(function, aliases, &streams.all)?;
        let checks = dependences.checks.len() + streams.unit_strides.len();
        let is_plain = |it: &streams::Stream| {
            matches!(it.form, Form::Contiguous | Form::Invariant) && !it.is_masked
        };
        if options.cheap && (checks > 0 || !streams.all.iter().all(is_plain)) {
            return Err("it needs checks, masks or shuffles, which are left to `-O3`".into());
        } else if checks > options.checks {
            return Err(format!("it would need {checks} checks for overlap").into());
        }
        let body = Body::new(function, &shape, &streams.all, options.reassociate)?;
        let widths = Widths::new(&body.graph, unit)
            .map_err(|op| format!("its `{op}` has no vector form"))?;
        if body.partial.iter().any(|&id| widths.is_needed(id)) {
            return Err("it uses a running total before that is complete".into());
        } else if unit.is_scalable
            && body
                .carried
                .iter()
                .any(|it| matches!(it, Carried::Previous))
        {
            return Err(
                "it uses a value of the iteration before, and scalable vectors have no shuffle"
                    .into(),
            );
        }
        let needs_last_iteration = streams.reads_ahead || shape.leaks_values(function);
        let most_pointers = cx.costs.registers / 3;
        Ok(Self {
            origin,
            shape,
            streams,
            dependences,
            body,
            widths,
            needs_last_iteration,
            masks_remainder: unit.is_scalable && !options.cheap,
            most_pointers,
        })
    }

    /// The shapes of the vector loops, the widest first.
    fn choose_lanes(
        &self,
        function: &mut Function,
        unit: &VectorUnit,
        cx: &PassContext<Options>,
    ) -> Result<Vec<VectorType>, Refusal> {
        let (narrowest, widest) = self.widths.extremes(&self.body.graph);
        let registers = if cx.options.cheap {
            (widest / narrowest).max(2).min(unit.widest)
        } else {
            unit.widest
        };
        let expected = self.shape.iterations.or(self.measured_iterations(function));
        let available = expected.map_or(u64::MAX, |count| {
            count - u64::from(self.needs_last_iteration)
        });
        let most = (unit.register_bytes * registers / widest)
            .min(cx.options.lanes.min(VectorType::MAX_LANES / 8))
            .min(self.dependences.most_lanes)
            // That mask comes from the lanes' numbers, of two bytes each.
            .min(match self.masks_remainder {
                true => unit.register_bytes * unit.widest / 2,
                false => u32::MAX,
            })
            .min(available.try_into().unwrap_or(u32::MAX));
        // Less than half a register is not worth the way into the vector unit.
        let least = (unit.register_bytes / 2 / widest).max(2);
        if most < least {
            return Err("too few of its iterations can run at once".into());
        }
        let make = if unit.is_scalable {
            VectorType::scalable
        } else {
            VectorType::fixed
        };
        let scalar = self.scalar_price(function, cx);
        let mut priced = Vec::new();
        for lanes in (least.ilog2()..=most.ilog2()).map(|power| 1 << power) {
            let shape = make(Lane::I8, lanes);
            if let Some(price) = self.vector_price(function, shape, unit) {
                priced.push((shape, price as f32 / lanes as f32));
            }
        }
        // More lanes are more code and a longer remainder, so they must gain something.
        let best = priced
            .iter()
            .copied()
            .reduce(|best, it| if it.1 < 0.95 * best.1 { it } else { best });
        let (best, price) = best.ok_or("the target lacks an operation that it needs")?;
        let pays = |price: f32| price * 100.0 <= scalar * cx.options.threshold as f32;
        if !pays(price) {
            return Err(format!(
                "an iteration would cost {price:.1} instructions, against {scalar:.1} now"
            )
            .into());
        }
        let is_exact = self.shape.iterations.is_some() && available % u64::from(best.count()) < 4;
        let lanes = (best.count() / 8).max(4);
        let second = priced
            .iter()
            .find(|it| (lanes..best.count()).contains(&it.0.count()) && pays(it.1));
        let second = second.filter(|_| !cx.options.cheap && !is_exact && !self.masks_remainder);
        Ok([best].into_iter().chain(second.map(|it| it.0)).collect())
    }

    fn measured_iterations(&self, function: &Function) -> Option<u64> {
        let (edges, exit) = (
            &function.terminator(self.shape.test.block).edges,
            self.shape.test.exit,
        );
        Some(1 + u64::from(edges[1 - exit].weight.checked_div(edges[exit].weight)?))
    }

    /// What a chain of floating-point sums holds each of its links to, if the loop has one.
    fn latency(&self, unit: &VectorUnit) -> u32 {
        let is_float = |it: &Carried| matches!(it, Carried::Reduction(it) if it.lane.is_float());
        if !unit.is_scalable && self.body.carried.iter().any(is_float) {
            FLOAT_LATENCY
        } else {
            0
        }
    }

    /// The price of one scalar iteration. Its addresses and steps are nearly free once it is unrolled.
    fn scalar_price(&self, function: &Function, cx: &PassContext<Options>) -> f32 {
        let mut is_work = rustc_hash::FxHashSet::default();
        let carried = self.shape.nexts(function).iter().zip(&self.body.carried);
        is_work.extend(
            carried
                .filter(|it| !matches!(it.1, Carried::Induction(_)))
                .map(|it| *it.0),
        );
        let mut total = 0.5;
        for &block in self.shape.blocks.iter().rev() {
            // A branch that is guessed wrongly costs far more than the arm that it skips.
            let share = if self.shape.always_runs(block) {
                1.0
            } else {
                0.7
            };
            if block != self.shape.test.block {
                let terminator = function.terminator(block);
                is_work.extend(terminator.uses());
                total += share * f32::from(u8::from(terminator.operand.is_some()));
            }
            for inst in function.insts(block).collect::<Vec<_>>().into_iter().rev() {
                let (instruction, stream) = (
                    &function[inst],
                    self.streams.all.iter().find(|it| it.inst == inst),
                );
                if instruction.op == Op::Store
                    || instruction.result.is_some_and(|it| is_work.contains(&it))
                {
                    total += share * price::of_scalar(function, inst, cx.costs) as f32;
                    is_work.extend(&instruction.args[usize::from(stream.is_some())..]);
                    if let Some(Form::Gather { index, .. }) = stream.map(|it| it.form) {
                        is_work.insert(index);
                    }
                }
            }
        }
        let unit = cx.costs.vectors.as_ref();
        total.max(unit.map_or(0, |unit| self.latency(unit)) as f32)
    }

    /// The price of one iteration of a vector loop, unless the target cannot run it.
    fn vector_price(
        &self,
        function: &mut Function,
        shape: VectorType,
        unit: &VectorUnit,
    ) -> Option<u32> {
        let (from, edge) = self.shape.variable.entry;
        let state = function.terminator(from).edges[edge as usize].args.to_vec();
        let done = function.number(function.pointer_type(), 0);
        let stage = Stage::write(function, self, shape, (done, None), state);
        let price_of = |block| {
            function
                .insts(block)
                .map(|inst| price::of_vector(function, inst, unit))
                .sum::<Option<u32>>()
        };
        let insts: Vec<_> = function.insts(stage.body).collect();
        let steps = stage
            .nexts
            .iter()
            .filter(|&&next| function.type_of(next).is_int())
            .count() as u32
            + 1;
        let spills = 2 * price::excess_registers(function, &insts, &stage.nexts, unit);
        let work = price_of(stage.before)
            .and(price_of(stage.after))
            .and(price_of(stage.body));
        let is_in_order = |it: &Carried| matches!(it, Carried::Reduction(it) if it.is_in_order);
        let links = if self.body.carried.iter().any(is_in_order) {
            shape.count()
        } else {
            1
        };
        stage.discard(function);
        Some((work? + steps + spills).max(links * self.latency(unit)))
    }

    fn describe(&self, shapes: &[VectorType]) -> String {
        let lanes = |shape: &VectorType| match shape.is_scalable() {
            true => format!("{} times `vscale`", shape.count()),
            false => shape.count().to_string(),
        };
        let mut text = format!(
            "vectorised this loop, {} iterations at a time",
            lanes(&shapes[0])
        );
        if let Some(second) = shapes.get(1) {
            text += &format!(" and then {}", lanes(second));
        }
        match self.dependences.checks.len() + self.streams.unit_strides.len() {
            0 => text,
            1 => text + ", behind a check at run time",
            checks => format!("{text}, behind {checks} checks at run time"),
        }
    }
}
