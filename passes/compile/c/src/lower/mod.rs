//! The `lower` pass: the typed tree becomes three-address code, one function at a time.
//!
//! It infers nothing about types. What it decides is control flow, and where each object lives: a
//! scalar whose address is never taken is a variable of the IR, and everything else is in memory.
//! An aggregate's value is represented by an address, which is as aligned as its type.

mod aggregate;
mod always_inline;
mod bit_field;
mod call;
mod checks;
mod control;
mod data;
mod debug;
mod intrinsic;
mod place;
mod statement;
mod target;
mod value;
mod vector;

use std::sync::Arc;

use callpipe_core::{About, Context, FunctionTranslation, Name, Registration, Result, register};
use callpipe_ir::{self as ir, Block, Builder, Inst, Platform, StackSlot, Terminator, Value};
use cranelift_entity::{EntityRef, SecondaryMap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::control::Flow;
use self::place::Place;

use crate::qualifiers::Qualifiers;
use crate::typed::{
    ExprId, Frame, Function, GlobalId, GuardId, LabelId, Local, LocalId, TypedAst, Unit,
};
use crate::types::{Type, Types};

/// The options of `lower`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct LowerOptions {
    /// Make signed overflow wrap around instead of being undefined, as with `-fwrapv`.
    pub wrapv: bool,
    /// Let the optimiser assume that objects of different types do not overlap.
    /// Turning it off is `-fno-strict-aliasing`.
    pub strict_aliasing: bool,
    /// Compute `a * b + c` within one expression with a single rounding, where the target has the
    /// instruction. Turning it off is `-ffp-contract=off`.
    pub contract: bool,
    /// Where the code may be loaded: `relative` is `-mcmodel=medany`, `executable` is `-fPIE`, and
    /// `library` is `-fPIC`.
    pub position: ir::Position,
    /// The visibility of definitions that state none, as with `-fvisibility=`.
    pub visibility: ir::Visibility,
    /// Let the loader replace a library's functions even where the library itself calls them.
    /// Turning it off is `-fno-semantic-interposition`.
    pub interposition: bool,
    /// State what `instrument` cannot see for itself: the bounds of member arrays, rows and narrow
    /// integers, which left shifts are signed, and where a variable is declared without a value.
    pub for_checks: bool,
    /// How much to tell debuggers. `-g` chooses `values` if the pipeline has `ssa`, else `locals`.
    pub debug: DebugLevel,
    /// The folder in which a debugger looks for files with relative names.
    pub debug_directory: String,
}

/// How much debug information to make.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DebugLevel {
    /// None.
    None,
    /// Lines, frames, types and static variables. The code is the same as without them.
    Lines,
    /// Also parameters and local variables, wherever they still exist. The code is the same too.
    Values,
    /// All parameters and local variables, which are then all kept in memory.
    Locals,
}

impl Default for LowerOptions {
    fn default() -> Self {
        Self {
            wrapv: false,
            strict_aliasing: true,
            contract: true,
            position: ir::Position::Absolute,
            visibility: ir::Visibility::Default,
            interposition: true,
            for_checks: false,
            debug: DebugLevel::None,
            debug_directory: String::new(),
        }
    }
}

/// The `lower` pass.
pub struct Lower;

impl FunctionTranslation for Lower {
    const ABOUT: About = About::new("lower", "Turns the typed tree into three-address code");
    type In = TypedAst;
    type Out = ir::Module;
    type Options = LowerOptions;

    fn header(unit: &Arc<Unit>, options: &LowerOptions, cx: &Context) -> Result<ir::Header> {
        let mut header = data::header(unit, options, cx.sources())?;
        if options.debug != DebugLevel::None {
            let described = debug::describe(unit, &options.debug_directory, cx.sources());
            header.debug = Some(described.into());
        }
        Ok(header)
    }

    fn function(
        function: Function,
        unit: &Unit,
        header: &ir::Header,
        options: &LowerOptions,
        cx: &Context,
    ) -> Result<ir::Function> {
        let shared = Shared {
            unit,
            header,
            options,
            cx,
            platform: cx.target().service()?,
        };
        shared.function(&function, &mut always_inline::Nest::default())
    }
}

/// What stays the same for all functions of a unit.
struct Shared<'a> {
    unit: &'a Unit,
    header: &'a ir::Header,
    options: &'a LowerOptions,
    platform: &'a Platform,
    cx: &'a Context<'a>,
}

impl Shared<'_> {
    fn function(
        &self,
        function: &Function,
        nest: &mut always_inline::Nest,
    ) -> Result<ir::Function> {
        let Self {
            unit,
            options,
            platform,
            ..
        } = *self;
        let (global, frame) = (&unit.globals[function.global], &function.frame);
        let declared = unit
            .types
            .signature(global.ty)
            .expect("a function has a signature");
        let parameters = function
            .parameters
            .iter()
            .map(|&local| frame.locals[local].ty);
        let mut signature = call::signature(&unit.types, declared.result, parameters);
        signature.fixed = declared.is_variadic.then_some(signature.parameters.len());
        let name = function.name.expect("only named functions are lowered");
        let mut lowered = ir::Function::new(name, signature, platform.pointer_type, global.origin);
        // A guess that spares most functions from growing, and tiny ones from waste.
        lowered.reserve(8 * (frame.locals.len() + frame.references.len()).min(256));
        lowered.labels = frame
            .labels
            .values()
            .filter_map(|label| label.address)
            .collect();
        let mut lowering = Lowering {
            unit,
            types: &unit.types,
            frame,
            options,
            platform,
            march: &self.header.target_of(name, self.cx.target())?.march,
            failure: None,
            builder: lowered.at_end(lowered.entry()),
            flow: Flow::default(),
            storage: SecondaryMap::with_capacity(frame.locals.len()),
            kept_addresses: Vec::new(),
            labels: SecondaryMap::with_capacity(frame.labels.len()),
            guard: None,
            result: declared.result,
            result_address: None,
            previous: None,
            addressed: None,
            pending: Vec::new(),
            depth: 0,
            always_inlined: Vec::new(),
        };
        lowering.builder.origin = global.origin;
        lowering.builder.is_strict = function.accesses_float_environment;
        lowering.receive_parameters(&function.parameters);
        lowering.statement(function.body);
        lowering.builder.origin = function.end;
        lowering.finish();
        lowering.failure.take().map_or(Ok(()), Err)?;
        self.inline_calls(function.global, &mut lowering, nest)?;
        if options.debug != DebugLevel::None {
            lowering.bind(function);
        }
        Ok(lowered)
    }
}

register!(Registration::translation::<Lower>());

struct Lowering<'a> {
    unit: &'a Unit,
    types: &'a Types,
    frame: &'a Frame,
    options: &'a LowerOptions,
    platform: &'a Platform,
    /// The processor that the function is for.
    march: &'a str,
    /// The first intrinsic that it lacks.
    failure: Option<callpipe_core::Error>,
    builder: Builder<'a>,
    flow: Flow,
    /// Each local's variable or address, made on its first mention.
    storage: SecondaryMap<LocalId, Option<Value>>,
    /// For a debugger, the slots that hold the addresses of aggregate parameters.
    kept_addresses: Vec<(LocalId, Value)>,
    labels: SecondaryMap<LabelId, Option<Block>>,
    /// The innermost guard around the current point.
    guard: Option<GuardId>,
    result: Type,
    /// Where the caller wants an aggregate result.
    result_address: Option<Value>,
    /// The old value of the object being updated.
    previous: Option<Value>,
    /// The object that `&` is applied to, or the one that this is a part of.
    addressed: Option<ExprId>,
    /// The operators that wait for their left operands.
    pending: Vec<ExprId>,
    /// How many blocks are open.
    depth: usize,
    /// The calls of functions that are marked `always_inline`.
    always_inlined: Vec<(Inst, GlobalId)>,
}

impl Lowering<'_> {
    /// After `longjmp`, registers may hold older values than the program last stored.
    fn is_variable(&self, local: &Local) -> bool {
        !local.is_address_taken
            && !self.types.class(local.ty).is_aggregate()
            && !local.ty.is_observable()
            && !self.frame.returns_twice
            && self.options.debug != DebugLevel::Locals
    }

    #[inline]
    fn local_place(&mut self, id: LocalId) -> Place {
        let local = &self.frame.locals[id];
        let storage = self.storage[id].unwrap_or_else(|| self.allocate(id));
        if self.builder.is_variable(storage) {
            Place::Variable(storage)
        } else {
            Place::object(storage, local.align)
        }
    }

    fn name_of(&self, local: &Local) -> Option<Name> {
        local.name.map(|name| {
            *self.unit.names[name.index()]
                .get_or_init(|| Name::new(&self.unit.lexemes.symbols.text(name)))
        })
    }

    fn allocate(&mut self, id: LocalId) -> Value {
        let local = &self.frame.locals[id];
        let name = self.name_of(local);
        let storage = if self.is_variable(local) {
            self.builder
                .add_variable(self.types.ir_type(local.ty), name)
        } else {
            let slot = self.builder.add_slot(StackSlot {
                size: self.types[local.ty].size,
                align: local.align.max(self.types.array_align(local.ty)),
                name,
                origin: local.origin,
            });
            self.builder.slot_address(slot)
        };
        *self.storage[id].insert(storage)
    }

    /// Room for an unnamed object.
    fn scratch(&mut self, ty: Type) -> Value {
        let slot = StackSlot {
            size: self.types[ty].size,
            align: self.types.align(ty),
            name: None,
            origin: self.builder.origin,
        };
        let slot = self.builder.add_slot(slot);
        self.builder.slot_address(slot)
    }

    fn receive_parameters(&mut self, parameters: &[LocalId]) {
        let incoming = self.builder.parameters(self.builder.entry()).to_vec();
        let (result, incoming) = incoming.split_at(incoming.len() - parameters.len());
        self.result_address = result.first().copied();
        for (&id, &value) in parameters.iter().zip(incoming) {
            let local = &self.frame.locals[id];
            if self.copied_as_vector(local.ty).is_some() && self.options.debug != DebugLevel::Locals
            {
                // Only an object of the function's own can move to a register.
                let place = self.local_place(id);
                self.store(place, local.ty, value);
            } else if self.types.class(local.ty).is_aggregate() {
                let name = self.name_of(local);
                self.builder.set_name(value, name);
                self.storage[id] = Some(value);
                if self.options.debug == DebugLevel::Locals {
                    self.keep_address(id, value);
                }
            } else {
                if local.ty.is(Qualifiers::RESTRICT) {
                    self.builder.restricted.push(value);
                }
                let (place, value) = (self.local_place(id), self.received(value, local.ty));
                self.store(place, local.ty.unqualified(), value);
            }
        }
    }

    /// Returns no particular value, which is allowed if the caller uses none (C17 6.9.1p12).
    fn return_nothing(&mut self) {
        let value = self
            .builder
            .signature()
            .result
            .map(|ty| self.builder.constant(ty, ir::Constant::Undefined));
        self.terminate(Terminator::ret(value));
    }
}
