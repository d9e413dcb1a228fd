//! The `infer-footprints` pass: finds what each function reads, writes and captures, from the callees
//! up. It also marks as `private` the `static` variables whose address never escapes. The alias
//! analysis then lets values in memory outlive calls, and stores through pointers.
//!
//! ```text
//!   function @bump(i64 %p) {          reads [0] writes [0, @calls] borrows [0]
//!     store i32 @calls, 1             function @bump(i64 %p) {
//!     %1: i32 = load i32 %p     =>      …
//!     store i32 %p, 7
//! ```
//!
//! Of a cycle of several functions, the call that closes it is taken to do anything.

use callpipe_analysis::{Aliases, CallGraph, LibraryFunction, Object, options};
use callpipe_core::{About, Context, Name, Pass, Registration, Result, register};
use callpipe_ir::{
    AliasClass, Attribute, Block, Constant, Contents, Effect, Exit, Footprint, Function, Header,
    Inst, Linkage, Module, Op, Parameter, Reach, Region, SSA, SymbolKind, Value,
};
use cranelift_entity::EntitySet;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

/// The functions of the library that only read through their first parameters, with how many those are.
const READERS: [(&str, u32); 6] = [
    ("strlen", 1),
    ("memcmp", 2),
    ("strcmp", 2),
    ("strcspn", 2),
    ("strncmp", 2),
    ("strspn", 2),
];

struct InferFootprints;

options! {
    /// The most regions that a function is said to read, or to write. More are joined into fewer.
    regions: usize = 12,
}

register!(Registration::pass::<InferFootprints>());

impl Pass for InferFootprints {
    const ABOUT: About = About::new(
        "infer-footprints",
        "Mod/ref and capture analysis: finds what each function reads, writes and lets escape",
    )
    .requires(&[SSA]);
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(mut module: Module, options: &Options, cx: &Context) -> Result<Module> {
        let before = facts(&module.header);
        module.forget_footprints();
        let Module { header, functions } = &mut module;
        (functions.par_iter_mut()).for_each(Function::remove_unreachable_blocks);
        describe_library(header);
        // This comes first, so that an address which is lent to a function of the module escapes.
        mark_private_variables(header, functions, cx);
        let graph = CallGraph::new(functions, header);
        let mut is_misused = vec![false; functions.len()];
        for (index, caller) in functions.iter().enumerate() {
            for &(call, callee) in graph.calls(index) {
                is_misused[callee] |=
                    caller[call].signature() != Some(functions[callee].signature());
            }
        }
        for group in graph.bottom_up() {
            let examine = |index: usize| {
                let function = &functions[index];
                let symbol = &header.symbols[&function.name];
                let is_wanted = graph.mentions(function.name) > 0
                    && !is_misused[index]
                    && symbol.is_definitive()
                    && symbol.linkage != Linkage::InlineOnly;
                if !is_wanted {
                    return None;
                }
                Some((function, footprint(function, header, options.regions)?))
            };
            let found: Vec<_> = group.into_par_iter().filter_map(examine).collect();
            for (function, footprint) in found {
                cx.changed(function.origin, "functions", || {
                    format!("found what `{}` does to memory", function.name)
                });
                header.symbols[&function.name].footprint = Some(Box::new(footprint));
            }
        }
        header.revision += u64::from(facts(header) != before);
        Ok(module)
    }
}

fn facts(header: &Header) -> Vec<(Name, Option<Box<Footprint>>)> {
    let known = (header.symbols.iter())
        .filter(|(_, symbol)| symbol.footprint.is_some() || symbol.is(Attribute::Private));
    known
        .map(|(&name, it)| (name, it.footprint.clone()))
        .collect()
}

/// `infer-purity` has made sure that each call of a `pure` library function fits it.
fn describe_library(header: &mut Header) {
    for (name, addresses) in READERS {
        let name = Name::new(name);
        if LibraryFunction::named(name, header).is_some()
            && let Some(symbol) = header.symbols.get_mut(&name)
            && symbol.is(Attribute::Pure)
        {
            let reads = (0..addresses).map(|it| Region::whole(Reach::Parameter(it)));
            symbol.footprint = Some(Box::new(Footprint {
                reads: reads.collect(),
                writes: Vec::new(),
                borrows: (0..addresses).collect(),
            }));
        }
    }
}

fn mark_private_variables(header: &mut Header, functions: &[Function], cx: &Context) {
    let mut candidates = FxHashSet::default();
    for (&name, symbol) in &header.symbols {
        let is_static = symbol.linkage == Linkage::Internal && !symbol.is_root();
        if is_static
            && symbol.kind == SymbolKind::Data
            && symbol.section.is_none()
            && matches!(symbol.contents, Contents::Data(_))
        {
            candidates.insert(name);
        }
    }
    for symbol in header.symbols.values() {
        match &symbol.contents {
            Contents::Data(data) => data.references().for_each(|it| _ = candidates.remove(&it)),
            Contents::Alias(other) => _ = candidates.remove(other),
            Contents::Code | Contents::Declared => {}
        }
    }
    let escaping_from = |function: &Function| {
        let (mut aliases, mut escaping) = (None, Vec::new());
        for (address, constant) in function.constants() {
            if let Constant::Symbol(name, _) = constant
                && candidates.contains(&name)
                && (aliases.get_or_insert_with(|| Aliases::new(function, header)))
                    .lets_escape(function, address)
            {
                escaping.push(name);
            }
        }
        escaping
    };
    let escaped: FxHashSet<_> = functions.par_iter().flat_map_iter(escaping_from).collect();
    for (name, symbol) in &mut header.symbols {
        if candidates.contains(name) && !escaped.contains(name) {
            cx.changed(symbol.origin, "variables", || {
                format!("no pointer can reach `{name}`")
            });
            symbol.attributes.insert(Attribute::Private);
        }
    }
}

/// `None` if nothing is known beyond what holds of any function.
fn footprint(function: &Function, header: &Header, most_regions: usize) -> Option<Footprint> {
    // After `longjmp`, code runs on a path that no edge shows.
    if !function.calls_returning_twice(header).is_empty() {
        return None;
    }
    let mut survey = Survey {
        function,
        header,
        aliases: Aliases::new(function, header),
        most_regions,
        found: Footprint::default(),
    };
    let parameters = function.parameters(function.entry());
    for (position, (&value, parameter)) in
        (0..).zip(parameters.iter().zip(&function.signature().parameters))
    {
        if *parameter == Parameter::Scalar(function.pointer_type())
            && !survey.aliases.lets_escape(function, value)
        {
            survey.found.borrows.push(position);
        }
    }
    let (returning, mut own_calls) = (blocks_that_may_return(function), Vec::new());
    for &block in function.blocks() {
        let may_return = returning.contains(block);
        for inst in function.insts(block) {
            survey.visit_aggregates(inst, may_return);
            if function.callee(inst) == Some(function.name) && !function[inst].is_strict {
                own_calls.push(inst);
            } else {
                survey.visit(inst, may_return);
            }
        }
        // A signal's handler may look at anything.
        if function.terminator(block).exit == Exit::Trap {
            survey.read(Region::whole(Reach::Any));
        }
        if survey.is_vague() {
            return None;
        }
    }
    // Regions are only added, or joined into larger ones, so this ends.
    while !own_calls.is_empty() {
        let so_far = survey.found.clone();
        for &call in &own_calls {
            survey.visit_call(call, &so_far, true);
        }
        if survey.found == so_far {
            break;
        }
    }
    (!survey.is_vague()).then_some(survey.found)
}

fn blocks_that_may_return(function: &Function) -> EntitySet<Block> {
    let (flow, mut reached) = (function.control_flow(), EntitySet::new());
    let mut work = function.blocks().to_vec();
    work.retain(|&block| function.terminator(block).exit == Exit::Return);
    while let Some(block) = work.pop() {
        if reached.insert(block) {
            work.extend(flow.predecessors(block).iter().map(|&(from, _)| from));
        }
    }
    reached
}

struct Survey<'a> {
    function: &'a Function,
    header: &'a Header,
    aliases: Aliases<'a>,
    most_regions: usize,
    found: Footprint,
}

impl Survey<'_> {
    fn is_vague(&self) -> bool {
        let (found, anything) = (&self.found, Region::whole(Reach::Any));
        found.borrows.is_empty()
            && found.reads.contains(&anything)
            && found.writes.contains(&anything)
    }

    /// Passing an aggregate reads it, and returning one writes it, whatever the callee does.
    fn visit_aggregates(&mut self, inst: Inst, may_return: bool) {
        let instruction = &self.function[inst];
        let Some(signature) = instruction.signature() else {
            return;
        };
        for (parameter, &address) in signature.parameters.iter().zip(&instruction.args[1..]) {
            if matches!(parameter, Parameter::Scalar(_)) {
                continue;
            }
            match (parameter, self.region_at(address, AliasClass::ANY)) {
                (Parameter::Aggregate(_), Some(region)) => self.read(region),
                (_, Some(region)) if may_return => self.write(region),
                _ => {}
            }
        }
    }

    fn visit(&mut self, inst: Inst, may_return: bool) {
        let (function, anything) = (self.function, Region::whole(Reach::Any));
        let (instruction, effect) = (&function[inst], function.effect(inst, self.header));
        if effect < Effect::Reads {
            return;
        }
        if let Some(callee) = function.footprint_of_call(inst, self.header) {
            return self.visit_call(inst, callee, may_return);
        }
        let class = instruction.access().map_or(AliasClass::ANY, |it| it.alias);
        let at = |operand: usize| self.region_at(instruction.args[operand], class);
        let is_plain = instruction.access().is_none_or(|access| access.is_plain());
        let (read, written) = match instruction.op {
            Op::Load | Op::VLoad | Op::Gather if is_plain => (at(0), None),
            Op::Store | Op::VStore | Op::MemSet if is_plain => (None, at(0)),
            Op::MemCopy => (at(1), at(0)),
            Op::Expire | Op::RestrictScope | Op::Prefetch | Op::Bound => (None, None),
            // What a program stores before it spins for ever is there for someone to see.
            Op::Endless => (Some(anything), None),
            Op::Call if effect == Effect::Reads => (Some(anything), None),
            Op::Call if !instruction.is_strict && self.aliases.sets_only_errno(function, inst) => {
                (None, Some(Region::whole(Reach::Errno)))
            }
            // A volatile access through a parameter does not let it escape.
            Op::Load | Op::Store => {
                if let Some(region) = at(0) {
                    self.read(region);
                    self.write(region);
                }
                (Some(anything), Some(anything))
            }
            _ => (Some(anything), Some(anything)),
        };
        if let Some(region) = read {
            self.read(region);
        }
        if let Some(region) = written.filter(|_| may_return) {
            self.write(region);
        }
    }

    fn visit_call(&mut self, call: Inst, callee: &Footprint, may_return: bool) {
        for &region in &callee.reads {
            if let Some(region) = self.as_seen_from(call, region) {
                self.read(region);
            }
        }
        for &region in callee.writes.iter().filter(|_| may_return) {
            if let Some(region) = self.as_seen_from(call, region) {
                self.write(region);
            }
        }
    }

    fn as_seen_from(&self, call: Inst, region: Region) -> Option<Region> {
        let Reach::Parameter(position) = region.reach else {
            return Some(region);
        };
        match self.function[call].args.get(1 + position as usize) {
            Some(&address) => self.region_at(address, region.class),
            None => Some(Region::whole(Reach::Any)),
        }
    }

    /// `None` for what is no concern of a caller's: the function's own frame and copies, and
    /// constants. The call itself counts as writing an aggregate result.
    fn region_at(&self, address: Value, class: AliasClass) -> Option<Region> {
        let function = self.function;
        let reach = match self.aliases.object_of(function, address) {
            Some(Object::Slot(_)) => return None,
            Some(Object::Symbol(name)) => match function.symbol(self.header, name) {
                Some(symbol) if symbol.kind == SymbolKind::Constant => return None,
                _ => Reach::Symbol(name),
            },
            Some(Object::Argument(value) | Object::Restrict(value)) => {
                let position = function.parameter_position(function.entry(), value);
                let position = position.expect("it is a parameter");
                match function.signature().parameters[position] {
                    Parameter::Scalar(_) => Reach::Parameter(position as u32),
                    Parameter::Aggregate(_) | Parameter::Result(_) => return None,
                }
            }
            None => Reach::Escaped,
        };
        Some(Region { reach, class })
    }

    fn read(&mut self, region: Region) {
        add(
            &mut self.found.reads,
            region,
            &self.found.borrows,
            self.most_regions,
        );
    }

    fn write(&mut self, region: Region) {
        add(
            &mut self.found.writes,
            region,
            &self.found.borrows,
            self.most_regions,
        );
    }
}

fn add(regions: &mut Vec<Region>, new: Region, borrows: &[u32], most: usize) {
    let is_borrowed =
        |it: &Region| matches!(it.reach, Reach::Parameter(at) if borrows.contains(&at));
    let covers = |large: &Region, small: &Region| match large.reach {
        Reach::Any => !is_borrowed(small),
        reach => reach == small.reach && [small.class, AliasClass::ANY].contains(&large.class),
    };
    if regions.iter().any(|old| covers(old, &new)) {
        return;
    }
    regions.retain(|old| !covers(&new, old));
    regions.push(new);
    if regions.len() <= most {
        return;
    }
    let alike = |region: &Region| regions.iter().filter(|it| it.reach == region.reach).count();
    let commonest = regions.iter().max_by_key(|&region| alike(region));
    let joined = match commonest {
        Some(region) if alike(region) > 1 => region.reach,
        _ => Reach::Any,
    };
    add(regions, Region::whole(joined), borrows, most);
}
