//! Prints what an analysis finds, as comments beside the IR.

use callpipe_ir::analysis::{Loop, User};
use callpipe_ir::{Block, Function, Module, Names, Point, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::*;

/// An analysis that can be printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Analysis {
    /// The users of each value.
    Uses,
    /// The immediate dominator of each block.
    Dominators,
    /// The immediate post-dominator of each block.
    PostDominators,
    /// The innermost loop of each block.
    Loops,
    /// The callee of each call, and how often the module names it.
    CallGraph,
    /// The values that are live into each block.
    Liveness,
    /// How often each block runs.
    Frequencies,
    /// The object that each access is in.
    Aliases,
    /// The memory state that each access finds, and its clobber.
    MemorySsa,
    /// The known and the demanded bits of each integer.
    Bits,
    /// The range of each integer.
    Ranges,
    /// The evolution of each integer in a loop, and the trip count of each loop.
    ScalarEvolution,
    /// The dependences that end at each access in a loop.
    Dependences,
}

/// The text of a module's functions, with what `analysis` finds beside it.
pub fn annotate(module: &Module, analysis: Analysis) -> String {
    let graph = CallGraph::new(&module.functions, &module.header);
    let annotate = |function: &Function| {
        let aliases = Aliases::new(function, &module.header);
        Printer { function }.annotate(analysis, &aliases, &graph)
    };
    module
        .functions
        .iter()
        .map(annotate)
        .collect::<Vec<_>>()
        .join("\n")
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Copy)]
struct Printer<'a> {
    function: &'a Function,
}

impl Printer<'_> {
    fn annotate(self, analysis: Analysis, aliases: &Aliases, graph: &CallGraph) -> String {
        let (function, loops) = (self.function, self.function.loops());
        match analysis {
            Analysis::Uses => self.values(|names, value| {
                let users = function.users(value).into_iter().map(|user| match user {
                    User::Inst(inst) => self.inst_name(names, inst),
                    User::Terminator(block) => format!("the end of {}", names.block_name(block)),
                });
                Some(match list(users) {
                    users if users.is_empty() => "unused".into(),
                    users => format!("used by {users}"),
                })
            }),
            Analysis::Dominators => self.blocks(|names, block| {
                Some(format!(
                    "dominated by {}",
                    names.block_name(function.dominators().parent(block)?)
                ))
            }),
            Analysis::PostDominators => {
                let tree = PostDominators::new(function);
                self.blocks(|names, block| {
                    Some(format!(
                        "post-dominated by {}",
                        names.block_name(tree.parent(block)?)
                    ))
                })
            }
            Analysis::Loops => self.blocks(|names, block| {
                let header = names.block_name(loops.header(loops.innermost(block)?));
                Some(format!(
                    "in the loop at {header}, at depth {}",
                    loops.depth(block)
                ))
            }),
            Analysis::CallGraph => self.insts(|_, inst| {
                let name = function.callee(inst)?;
                let place = if graph.index_of(name).is_some() {
                    "here"
                } else {
                    "elsewhere"
                };
                Some(format!(
                    "defined {place}; mentions: {}",
                    graph.mentions(name)
                ))
            }),
            Analysis::Liveness => {
                let liveness = Liveness::new(function);
                self.blocks(|names, block| {
                    let live = list(liveness.live_in(block).iter().map(|&value| names.of(value)));
                    (!live.is_empty()).then(|| format!("live: {live}"))
                })
            }
            Analysis::Frequencies => {
                let frequencies = Frequencies::new(function);
                self.blocks(|_, block| Some(format!("frequency {:.2}", frequencies.of(block))))
            }
            Analysis::Aliases => self.insts(|names, inst| {
                Some(match aliases.location(function, inst)?.object() {
                    Some(Object::Slot(slot)) if aliases.is_private(slot) => {
                        format!("in {}, which is private", names.slot(slot))
                    }
                    Some(Object::Slot(slot)) => format!("in {}, which escapes", names.slot(slot)),
                    Some(Object::Symbol(name)) => format!("in @{name}"),
                    Some(Object::Restrict(value)) => {
                        format!("in what only {} reaches", names.of(value))
                    }
                    Some(Object::Argument(value)) => {
                        format!("in what {} points to", names.of(value))
                    }
                    None => "in anything that escapes".into(),
                })
            }),
            Analysis::MemorySsa => {
                let memory = MemorySsa::new(function, aliases);
                self.insts(|names, inst| {
                    let mut name = |state| match state {
                        MemoryState::Phi(block) if block == function.entry() => {
                            "the caller's memory".into()
                        }
                        MemoryState::Phi(block) => {
                            format!("the phi of {}", names.block_name(block))
                        }
                        MemoryState::Def(write) => self.inst_name(names, write),
                    };
                    let before = aliases
                        .touches_memory(function, inst)
                        .then(|| memory.before(inst))?;
                    let clobber = aliases
                        .source(function, inst)
                        .map(|read| memory.clobber(function, &read, before));
                    Some(list([format!("after {}", name(before))].into_iter().chain(
                        clobber.map(|state| format!("clobbered by {}", name(state))),
                    )))
                })
            }
            Analysis::Bits => {
                let (known, demanded) = (KnownBitsMap::new(function), DemandedBits::new(function));
                self.values(|_, value| {
                    let (max, demanded) = (known.of(function, value).max(), demanded.of(value));
                    function
                        .type_of(value)
                        .is_int()
                        .then(|| format!("zero outside {max:#x}, demanded {demanded:#x}"))
                })
            }
            Analysis::Ranges => self.values(|_, value| {
                let range = Ranges::in_block(function, function.defining_block(value)?)
                    .of(function, value)?;
                (range != Range::full(function.type_of(value))).then(|| range.to_string())
            }),
            Analysis::ScalarEvolution => function.annotated(|names, point| {
                let values = self.of_values(names, point, &mut |names, value| {
                    self.evolution(names, value)
                });
                let count = match point {
                    Point::Block(block) => loops
                        .headed_by(block)
                        .and_then(|each| self.trip_count(names, each)),
                    Point::Inst(_) => None,
                };
                count
                    .into_iter()
                    .chain([values])
                    .collect::<Vec<_>>()
                    .join("\n")
            }),
            Analysis::Dependences => {
                let outermost = loops.all().filter(|&each| loops.parent(each).is_none());
                let nests: Vec<_> = outermost
                    .map(|nest| (nest, Dependence::all_in(function, aliases, nest)))
                    .collect();
                self.insts(|names, inst| {
                    let (_, found) = nests
                        .iter()
                        .find(|(nest, _)| loops.contains(*nest, function.block_of(inst)))?;
                    let Some(found) = found else {
                        return aliases
                            .touches_memory(function, inst)
                            .then(|| "not analysed".into());
                    };
                    Some(list(found.iter().filter(|each| each.sink == inst).map(
                        |each| {
                            let directions = list(each.directions.iter().map(Order::to_string));
                            format!(
                                "after {} ({directions})",
                                self.inst_name(names, each.source)
                            )
                        },
                    )))
                })
            }
        }
    }

    fn evolution(self, names: &mut Names, value: Value) -> Option<String> {
        let loops = self.function.loops();
        let nest = loops.around(self.function.defining_block(value)?).last()?;
        Some(
            ScalarEvolution::new(self.function, nest)
                .of(value)?
                .describe(|factor| match factor {
                    Factor::Base(value) | Factor::Signed(value) => names.of(value),
                    Factor::Unsigned(value) => format!("unsigned({})", names.of(value)),
                    Factor::Iteration(each) => {
                        format!("i({})", names.block_name(loops.header(each)))
                    }
                    Factor::Triangle(each) => {
                        format!("triangle({})", names.block_name(loops.header(each)))
                    }
                }),
        )
    }

    fn trip_count(self, names: &mut Names, each: Loop) -> Option<String> {
        let count = TripCount::of(self.function, each)?;
        let (at_most, variable) = (if count.is_exact { "" } else { "at most " }, count.variable);
        let tested = names.of(if count.test.tests_next {
            variable.next
        } else {
            variable.value
        });
        Some(
            match (count.constant_back_edges(self.function), count.test.bound) {
                (Some(number), _) => format!("goes round {at_most}{number} times"),
                (_, Operand::Value(bound)) => format!(
                    "goes round {at_most}while {} {tested}, {}",
                    count.test.op,
                    names.of(bound)
                ),
                (_, Operand::Number(bound)) => format!(
                    "goes round {at_most}while {} {tested}, {bound}",
                    count.test.op
                ),
            },
        )
    }

    /// Its result, or else its operation and first operand.
    fn inst_name(self, names: &mut Names, inst: callpipe_ir::Inst) -> String {
        let instruction = &self.function[inst];
        match (instruction.result, instruction.args.first()) {
            (Some(result), _) => names.of(result),
            (_, Some(&first)) => format!("{} {}", instruction.op, names.of(first)),
            _ => instruction.op.to_string(),
        }
    }

    fn blocks(self, mut describe: impl FnMut(&mut Names, Block) -> Option<String>) -> String {
        self.function.annotated(|names, point| match point {
            Point::Block(block) => describe(names, block).unwrap_or_default(),
            Point::Inst(_) => String::new(),
        })
    }

    fn insts(
        self,
        mut describe: impl FnMut(&mut Names, callpipe_ir::Inst) -> Option<String>,
    ) -> String {
        self.function.annotated(|names, point| match point {
            Point::Inst(inst) => describe(names, inst).unwrap_or_default(),
            Point::Block(_) => String::new(),
        })
    }

    fn values(self, mut describe: impl FnMut(&mut Names, Value) -> Option<String>) -> String {
        self.function
            .annotated(|names, point| self.of_values(names, point, &mut describe))
    }

    fn of_values(
        self,
        names: &mut Names,
        point: Point,
        describe: &mut impl FnMut(&mut Names, Value) -> Option<String>,
    ) -> String {
        match point {
            Point::Inst(inst) => self.function[inst]
                .result
                .and_then(|result| describe(names, result))
                .unwrap_or_default(),
            Point::Block(block) => {
                let line = |&parameter: &Value| {
                    describe(names, parameter)
                        .map(|text| format!("{}: {text}\n", names.of(parameter)))
                };
                self.function
                    .parameters(block)
                    .iter()
                    .filter_map(line)
                    .collect()
            }
        }
    }
}
