//! The symbols that a function names.
//!
//! Each pass over a whole module asks this of every function, and most functions have not changed
//! since the last one did. Reading them all again would be most of such a pass's time.

use std::sync::{Arc, Mutex};

use callpipe_core::Name;

use crate::{Constant, Function, Inst, Op};

/// Each operand of a function that is a symbol, in one of three lists.
#[derive(Default)]
pub struct References {
    /// The direct calls in layout order, each with its callee.
    pub calls: Vec<(Inst, Name)>,
    /// The addresses of loads that are neither volatile nor atomic.
    pub loaded: Vec<Name>,
    /// All others.
    pub others: Vec<Name>,
}

impl References {
    fn new(function: &Function) -> Self {
        let mut found = Self::default();
        let symbol = |value| match function.as_constant(value) {
            Some(Constant::Symbol(name, _)) => Some(name),
            _ => None,
        };
        for &block in function.blocks() {
            for inst in function.insts(block) {
                let instruction = &function[inst];
                let mut args = instruction.args.iter().copied();
                if let Some(callee) = function.callee(inst) {
                    found.calls.push((inst, callee));
                    args.next();
                } else if instruction.op == Op::Load
                    && instruction.access().is_some_and(|access| access.is_plain())
                {
                    found.loaded.extend(args.next().and_then(symbol));
                }
                found.others.extend(args.filter_map(symbol));
            }
            let uses = function.terminator(block).uses();
            found.others.extend(uses.filter_map(symbol));
        }
        found
    }

    /// The symbols of all three lists, each as often as it is named.
    pub fn symbols(&self) -> impl Iterator<Item = Name> + '_ {
        let callees = self.calls.iter().map(|&(_, callee)| callee);
        callees.chain(self.loaded.iter().chain(&self.others).copied())
    }
}

/// The last answer, with the revision that it is true of.
#[derive(Default)]
pub(super) struct Remembered(Mutex<Option<(u64, Arc<References>)>>);

impl Clone for Remembered {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().unwrap().clone()))
    }
}

impl Function {
    /// The symbols that the function calls, loads and otherwise names.
    ///
    /// ```
    /// let mut function = callpipe_ir::Function::parse(
    ///     "function @f() {
    ///        %1: i32 = load i32 @count
    ///        call @show(i32 %1, i64 @label)
    ///        return
    ///      }",
    /// )?;
    /// let references = function.references();
    /// assert_eq!(references.loaded, ["count".into()]);
    /// assert_eq!(references.others, ["label".into()]);
    ///
    /// function.remove(references.calls[0].0);
    /// assert!(function.references().symbols().eq(["count".into()]));
    /// # Ok::<(), callpipe_core::Error>(())
    /// ```
    pub fn references(&self) -> Arc<References> {
        let mut remembered = self.analyses.references.0.lock().unwrap();
        remembered.take_if(|(revision, _)| *revision != self.revision());
        let find = || (self.revision(), Arc::new(References::new(self)));
        remembered.get_or_insert_with(find).1.clone()
    }
}
