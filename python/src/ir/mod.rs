//! The IR as Python sees it.
//!
//! A function moves into a shared cell for as long as its pass runs. A *handle* is that cell and an
//! index, and is checked at each use: Python may keep one after its instruction, or its pass, is gone.
//! No Python code runs while the cell is locked.

mod analyses;
mod blocks;
mod builder;
mod function;
mod instructions;
mod loops;

use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use callpipe::analysis::{self, Costs};
use callpipe::engine::{Context, Name, Origin, Sources};
use callpipe::ir::{self, Definition, Exit, Header, Op, Signature, Type};
use pyo3::prelude::*;

use crate::errors::{OrRaise, StaleError, error};

pub const EXITS: [&str; 7] = [
    "jump",
    "branch",
    "switch",
    "indirect_jump",
    "return",
    "trap",
    "unreachable",
];

pub fn exit_index(exit: &Exit) -> usize {
    match exit {
        Exit::Jump => 0,
        Exit::Branch { .. } => 1,
        Exit::Switch(_) => 2,
        Exit::IndirectJump(_) => 3,
        Exit::Return => 4,
        Exit::Trap => 5,
        Exit::Unreachable => 6,
    }
}

pub fn add_classes(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Function>()?;
    module.add_class::<Block>()?;
    module.add_class::<Instruction>()?;
    module.add_class::<Value>()?;
    module.add_class::<Loop>()?;
    module.add_class::<builder::Builder>()?;
    module.add_class::<loops::InductionVariable>()?;
    module.add_class::<loops::TripCount>()?;
    module.add_class::<loops::Polynomial>()
}

/// The cell, which is empty once the pass has ended.
#[derive(Clone)]
pub struct Code(Arc<Mutex<Option<State>>>);

impl PartialEq for Code {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Code {}

impl Hash for Code {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.0).hash(hasher);
    }
}

struct State {
    function: ir::Function,
    header: Arc<Header>,
    costs: Costs,
    may_edit: bool,
    /// A Rust panic may have left an edit half done.
    is_spoilt: bool,
    analyses: analyses::Cache,
    remarks: Vec<(Origin, String)>,
    counters: callpipe::engine::Counters,
}

impl Code {
    fn new(function: ir::Function, header: &Arc<Header>, costs: Costs, may_edit: bool) -> Self {
        Self(Arc::new(Mutex::new(Some(State {
            function,
            header: header.clone(),
            costs,
            may_edit,
            is_spoilt: false,
            analyses: Default::default(),
            remarks: Vec::new(),
            counters: Default::default(),
        }))))
    }

    /// A handle that lasts, on a function that cannot be edited.
    pub fn to_read(
        function: ir::Function,
        header: &Arc<Header>,
        cx: &Context,
    ) -> PyResult<Function> {
        let code = Self::new(function, header, costs(cx)?, false);
        Ok(Function { code })
    }

    /// Lets `body` edit `function`. Every handle is stale afterwards.
    pub fn lend(
        function: &mut ir::Function,
        header: &Arc<Header>,
        cx: &Context,
        body: impl FnOnce(Function) -> PyResult<()>,
    ) -> PyResult<()> {
        let costs = costs(cx)?;
        let stand_in =
            ir::Function::new(function.name, Signature::default(), Type::I64, Origin::NONE);
        let code = Self::new(std::mem::replace(function, stand_in), header, costs, true);
        let result = body(Function { code: code.clone() });
        let state = code.0.lock().unwrap().take().expect("only this takes it");
        *function = state.function;
        for (origin, remark) in state.remarks {
            cx.remark(origin, || remark);
        }
        for (counter, amount) in state.counters.iter() {
            cx.count(counter, amount as usize);
        }
        match result {
            Ok(()) if state.is_spoilt => Err(error("it went on after an edit that failed halfway")),
            result => result,
        }
    }

    fn read<T>(&self, work: impl FnOnce(&mut Scope) -> PyResult<T>) -> PyResult<T> {
        let mut cell = self.0.lock().unwrap();
        let state = cell
            .as_mut()
            .ok_or_else(|| stale("the pass that was given this function has ended"))?;
        if state.is_spoilt {
            return Err(stale("an earlier edit failed halfway"));
        }
        let revision = state.function.revision();
        let result = catch_unwind(AssertUnwindSafe(|| work(&mut Scope { code: self, state })));
        result.unwrap_or_else(|panic| {
            state.is_spoilt = state.function.revision() != revision;
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            Err(error(format!(
                "the IR is not as this call needs it: {}",
                text.unwrap_or("?")
            )))
        })
    }

    fn edit<T>(&self, work: impl FnOnce(&mut Scope) -> PyResult<T>) -> PyResult<T> {
        self.read(|scope| match scope.state.may_edit {
            true => work(scope),
            false => Err(error(
                "only a pass can edit a function; give one to `Module.run`",
            )),
        })
    }
}

fn costs(cx: &Context) -> PyResult<Costs> {
    cx.target().service().cloned().or_raise(cx.sources())
}

fn stale(message: &str) -> PyErr {
    StaleError::new_err(message.to_owned())
}

/// The function while its cell is locked.
struct Scope<'a> {
    code: &'a Code,
    state: &'a mut State,
}

impl Deref for Scope<'_> {
    type Target = ir::Function;

    fn deref(&self) -> &ir::Function {
        &self.state.function
    }
}

impl DerefMut for Scope<'_> {
    fn deref_mut(&mut self) -> &mut ir::Function {
        &mut self.state.function
    }
}

/// What Python holds for an index.
trait Handle {
    type Id: Id;

    fn code(&self) -> &Code;

    /// The index, or why it means nothing any more.
    fn resolve(&self, function: &ir::Function) -> Result<Self::Id, &'static str>;
}

trait Id: Copy {
    type Handle;

    fn handle(self, scope: &Scope) -> Self::Handle;
}

impl Scope<'_> {
    fn get<H: Handle>(&self, handle: &H) -> PyResult<H::Id> {
        if handle.code() != self.code {
            return Err(stale(
                "this belongs to another function, or to an earlier pass",
            ));
        }
        handle.resolve(self).map_err(stale)
    }

    fn get_all<H: Handle>(&self, handles: &[H]) -> PyResult<Vec<H::Id>> {
        handles.iter().map(|handle| self.get(handle)).collect()
    }

    fn wrap<I: Id>(&self, id: I) -> I::Handle {
        id.handle(self)
    }

    fn wrap_some<I: Id>(&self, id: Option<I>) -> Option<I::Handle> {
        id.map(|id| self.wrap(id))
    }

    fn wrap_all<I: Id>(&self, ids: impl IntoIterator<Item = I>) -> Vec<I::Handle> {
        ids.into_iter().map(|id| self.wrap(id)).collect()
    }

    fn wrap_edges(&self, edges: impl IntoIterator<Item = (ir::Block, u32)>) -> Vec<(Block, u32)> {
        (edges.into_iter())
            .map(|(from, edge)| (self.wrap(from), edge))
            .collect()
    }

    /// Most analyses know nothing of other blocks.
    fn reachable(&self, block: &Block) -> PyResult<ir::Block> {
        let block = self.get(block)?;
        match self.control_flow().is_reachable(block) {
            true => Ok(block),
            false => Err(error("no path leads to this block")),
        }
    }

    fn edge(&self, from: &Block, edge: usize) -> PyResult<ir::Block> {
        let from = self.get(from)?;
        match edge < self.terminator(from).edges.len() {
            true => Ok(from),
            false => Err(error(format!("the block has no edge {edge}"))),
        }
    }

    fn check(&self) -> PyResult<()> {
        self.verify()
            .map_err(|why| match why.into_diagnostic() {
                Some(said) => said.message,
                None => "invalid IR".into(),
            })
            .map_err(error)
    }

    /// `operand` as a value. A number gets the type `ty`.
    fn value(&mut self, operand: &Operand, ty: Option<Type>) -> PyResult<ir::Value> {
        let (bits, ty) = match (operand, ty) {
            (Operand::Value(value), _) => return self.get(value),
            (_, None) => {
                return Err(error(
                    "nothing gives this number a type; use `Function.number`",
                ));
            }
            (&Operand::Int(number), Some(ty)) if ty.is_int() => {
                if ty.wrap(number) != number && ty.unsigned(number) as i128 != number {
                    return Err(error(format!("{number} does not fit in an {ty}")));
                }
                (number, ty)
            }
            (&Operand::Int(number), _) if ty.is_some_and(Type::is_float) => {
                return self.value(&Operand::Float(number as f64), ty);
            }
            (&Operand::Float(number), Some(ty @ Type::F32)) => {
                ((number as f32).to_bits().into(), ty)
            }
            (&Operand::Float(number), Some(ty @ Type::F64)) => (number.to_bits().into(), ty),
            (_, Some(ty)) => return Err(error(format!("this number cannot be an {ty}"))),
        };
        Ok(self.number(ty, bits))
    }

    /// The same, where a value must have that type too.
    fn typed(&mut self, operand: &Operand, ty: Type) -> PyResult<ir::Value> {
        let value = self.value(operand, Some(ty))?;
        match self.type_of(value) {
            found if found == ty => Ok(value),
            found => Err(error(format!("expected an {ty}, found an {found}"))),
        }
    }

    fn integer(&self, value: &Value) -> PyResult<ir::Value> {
        let value = self.get(value)?;
        match self.type_of(value) {
            ty if ty.is_int() => Ok(value),
            ty => Err(error(format!("expected an integer, found an {ty}"))),
        }
    }

    fn changed(&mut self, origin: Origin, counter: Option<&str>, message: String) {
        self.state.remarks.push((origin, message));
        if let Some(counter) = counter {
            self.state.counters.add(Name::new(counter).as_str(), 1);
        }
    }
}

/// A value, or a number that takes its type from its place.
#[derive(FromPyObject)]
enum Operand {
    #[pyo3(annotation = "Value")]
    Value(Value),
    #[pyo3(annotation = "int")]
    Int(i128),
    #[pyo3(annotation = "float")]
    Float(f64),
}

/// An instruction, or the start or the terminator of a block.
#[derive(FromPyObject, IntoPyObject)]
enum Point {
    Instruction(Instruction),
    Block(Block),
}

fn unknown(what: &str, name: &str, known: impl Iterator<Item = &'static str>) -> PyErr {
    let said =
        callpipe::engine::Diagnostic::error(Origin::NONE, format!("unknown {what} `{name}`"));
    error(crate::errors::render(
        &said.suggest(name, known),
        &Sources::default(),
    ))
}

fn op_named(name: &str) -> PyResult<Op> {
    Op::from_name(name)
        .ok_or_else(|| unknown("operation", name, Op::ALL.iter().map(|it| it.name())))
}

fn type_named(name: &str) -> PyResult<Type> {
    Type::from_name(name).ok_or_else(|| error(format!("unknown type `{name}`")))
}

/// The function that a pass is given.
#[pyclass(frozen, eq, hash, skip_from_py_object, module = "callpipe")]
#[derive(PartialEq, Hash)]
pub struct Function {
    code: Code,
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident($id:ty), $is_alive:expr, $otherwise:literal;)*) => {$(
        $(#[$doc])*
        #[pyclass(frozen, eq, hash, from_py_object, module = "callpipe")]
        #[derive(Clone, PartialEq, Eq, Hash)]
        struct $name {
            code: Code,
            id: $id,
        }

        impl Handle for $name {
            type Id = $id;

            fn code(&self) -> &Code {
                &self.code
            }

            fn resolve(&self, function: &ir::Function) -> Result<$id, &'static str> {
                $is_alive(function, self.id).then_some(self.id).ok_or($otherwise)
            }
        }

        impl Id for $id {
            type Handle = $name;

            fn handle(self, scope: &Scope) -> $name {
                $name { code: scope.code.clone(), id: self }
            }
        }
    )*};
}

handles! {
    /// A basic block, with its parameters and its terminator.
    Block(ir::Block), has_block, "this block has been removed";
    /// An instruction.
    Instruction(ir::Inst), has_inst, "this instruction has been removed";
    /// The result of an instruction, a parameter of a block, or a constant.
    Value(ir::Value), has_value, "what defined this value has been removed";
}

fn has_block(function: &ir::Function, block: ir::Block) -> bool {
    !function.is_dropped(block)
}

fn has_inst(function: &ir::Function, inst: ir::Inst) -> bool {
    !function.is_removed(inst) && has_block(function, function.block_of(inst))
}

fn has_value(function: &ir::Function, value: ir::Value) -> bool {
    match function.definition(value) {
        Definition::Result(inst) => {
            has_inst(function, inst) && function[inst].result == Some(value)
        }
        Definition::Parameter(block) => {
            has_block(function, block) && function.parameter_position(block, value).is_some()
        }
        Definition::Variable | Definition::Constant(_) => true,
    }
}

/// A natural loop. It is known by its header, so it outlives changes to other edges.
#[pyclass(frozen, eq, hash, from_py_object, module = "callpipe")]
#[derive(Clone, PartialEq, Eq, Hash)]
struct Loop {
    code: Code,
    head: ir::Block,
}

impl Handle for Loop {
    type Id = analysis::Loop;

    fn code(&self) -> &Code {
        &self.code
    }

    fn resolve(&self, function: &ir::Function) -> Result<analysis::Loop, &'static str> {
        function
            .loops()
            .headed_by(self.head)
            .ok_or("this is no longer a loop")
    }
}

impl Id for analysis::Loop {
    type Handle = Loop;

    fn handle(self, scope: &Scope) -> Loop {
        Loop {
            code: scope.code.clone(),
            head: scope.loops().header(self),
        }
    }
}

/// Asks something of the part of a function that a handle stands for.
fn read<H: Handle, T>(handle: &H, work: impl FnOnce(&mut Scope, H::Id) -> T) -> PyResult<T> {
    try_read(handle, |code, id| Ok(work(code, id)))
}

fn try_read<H: Handle, T>(
    handle: &H,
    work: impl FnOnce(&mut Scope, H::Id) -> PyResult<T>,
) -> PyResult<T> {
    handle.code().read(|code| {
        let id = code.get(handle)?;
        work(code, id)
    })
}

fn edit<H: Handle, T>(
    handle: &H,
    work: impl FnOnce(&mut Scope, H::Id) -> PyResult<T>,
) -> PyResult<T> {
    handle.code().edit(|code| {
        let id = code.get(handle)?;
        work(code, id)
    })
}

/// A `repr`, which must work on a stale handle too.
fn describe<H: Handle>(
    handle: &H,
    class: &str,
    text: impl FnOnce(&mut ir::Names, H::Id) -> String,
) -> String {
    let text = read(handle, |code, id| {
        // Values and blocks have names only while their function is printed.
        let (mut text, mut found) = (Some(text), String::new());
        code.annotated(|names, _| {
            if let Some(text) = text.take() {
                found = text(names, id);
            }
            String::new()
        });
        found
    });
    format!("<{class} {}>", text.as_deref().unwrap_or("(stale)"))
}
