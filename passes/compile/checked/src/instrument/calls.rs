//! Takes unset arguments and results across calls, without changing the calling convention.
//!
//! A caller that finds an argument unset *sends* its handle to the run-time part, addressed to the
//! callee. Each function starts by testing whether anything is waiting. A result goes back the same
//! way. So set values cost one test, and code without checks can take part in any call.

use callpipe_ir::{Inst, Parameter, Value};

use super::accesses::Passed;
use super::decisions::calls_library;
use super::runtime::{self, word};
use super::walk::Walk;

/// The position under which a result is sent. Arguments from here on count as set.
const RESULT: u64 = 30;

impl Walk<'_> {
    /// A value that is not zero if something has been sent.
    fn is_anything_waiting(&mut self) -> Value {
        runtime::thread_word(&mut self.builder, 1)
    }

    fn own_address(&mut self) -> Value {
        let name = self.builder.name;
        self.builder.address_of(name)
    }

    fn send(&mut self, callee: Value, position: u64, value: Value) {
        if let Some(handle) = self.handle(value) {
            self.when(Some(handle), |walk| {
                walk.call_aside("__check_send", &[callee, handle], position);
            });
        }
    }

    /// This also checks that the bytes may be read.
    fn send_bytes(&mut self, callee: Value, position: u64, address: Value, size: u64) {
        if size > 0 {
            let (test, size) = (
                self.test_shadow(address, size),
                word(&mut self.builder, size),
            );
            self.when(test, |walk| {
                walk.call_aside("__check_send_bytes", &[callee, address, size], position);
            });
        }
    }

    /// The code generator has copied the bytes, so their shadow may be that of an older frame.
    fn receive_bytes(&mut self, callee: Value, position: u64, address: Value, size: u64) {
        if self.options.unset && size > 0 {
            let test = self.test_shadow(address, size).and_then(|shadow| {
                let waiting = self.is_anything_waiting();
                self.any([shadow, waiting])
            });
            let size = word(&mut self.builder, size);
            self.when(test, |walk| {
                walk.call_aside("__check_receive_bytes", &[callee, address, size], position);
            });
        }
    }

    pub fn enter_function(&mut self) {
        if !self.options.unset {
            return;
        }
        self.clear_own_slots();
        let (own, signature) = (self.own_address(), self.builder.signature().clone());
        let values = self.builder.parameters(self.block).to_vec();
        let mut scalars = Vec::new();
        for ((position, parameter), &value) in (0..).zip(&signature.parameters).zip(&values) {
            match parameter {
                Parameter::Aggregate(layout) => {
                    self.receive_bytes(own, position.min(RESULT + 1), value, layout.size);
                }
                Parameter::Scalar(_) if position < RESULT => scalars.push(value),
                _ => {}
            }
        }
        // Asking also drops a result of an earlier call that nobody has taken.
        if scalars.is_empty() && signature.result.is_some() {
            scalars.push(own);
        }
        if !self.options.trust_own && !scalars.is_empty() {
            let waiting = self.is_anything_waiting();
            self.find_handles(waiting, &scalars, |walk, value| {
                let position = values.iter().position(|&it| it == value);
                let position = position.map_or(RESULT + 1, |position| position as u64);
                walk.ask_aside("__check_receive", &[own], position)
            });
        }
    }

    pub fn leave_function(&mut self, result: Option<Value>) {
        if !self.options.unset {
            return;
        }
        match (result, self.builder.signature().parameters.first()) {
            (Some(result), _) if !self.options.trust_own => {
                let own = self.own_address();
                self.send(own, RESULT, result);
            }
            (_, Some(Parameter::Result(layout))) => {
                let (size, entry) = (layout.size, self.builder.entry());
                let (own, address) = (self.own_address(), self.builder.parameters(entry)[0]);
                self.send_bytes(own, RESULT, address, size);
            }
            _ => {}
        }
    }

    pub fn call(&mut self, inst: Inst) {
        let call = self.builder[inst].clone();
        if runtime::is_called_by(&self.builder, inst) {
            self.passed = Passed::default();
            return self.keep(inst);
        }
        let (callee, signature) = (call.args[0], call.signature().expect("it is a call"));
        // The library passes on nothing that is unset, but a function that it is given may.
        let is_library = calls_library(&self.builder, self.header, inst)
            || self.options.trust_own && self.builder.callee(inst).is_some();
        let each = (0..).zip(&signature.parameters).zip(&call.args[1..]);
        self.check_bounds(inst);
        for ((position, parameter), &arg) in each {
            match parameter {
                Parameter::Scalar(_) if self.options.trust_own || position >= RESULT => {}
                Parameter::Scalar(_) => self.send(callee, position, arg),
                _ if !self.options.tracks_bytes() => {}
                Parameter::Aggregate(layout) => {
                    self.send_bytes(callee, position.min(RESULT + 1), arg, layout.size);
                }
                Parameter::Result(layout) => self.set_bytes(arg, layout.size),
            }
        }
        if !self.options.tracks_bytes() {
            self.check_marks(inst);
        }
        self.keep(inst);
        self.passed = Passed::default();
        match (call.result, signature.parameters.first()) {
            (Some(result), _) if self.options.unset && !is_library => {
                let waiting = self.is_anything_waiting();
                self.find_handles(waiting, &[result], |walk, _| {
                    walk.ask_aside("__check_receive", &[callee], RESULT)
                });
            }
            (_, Some(Parameter::Result(layout))) => {
                self.receive_bytes(callee, RESULT, call.args[1], layout.size);
            }
            _ => {}
        }
    }
}
