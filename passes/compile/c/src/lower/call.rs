//! Calls, described in enough detail for any target to apply its calling convention.

use callpipe_ir::{Parameter, Signature, Terminator, VaList, Value};
use smallvec::SmallVec;

use super::Lowering;
use super::aggregate::aggregate;
use crate::list::List;
use crate::typed::{Definition, ExprId};
use crate::types::{Class, Type, Types};

pub(super) fn signature(
    types: &Types,
    result: Type,
    parameters: impl Iterator<Item = Type>,
) -> Signature {
    let mut signature = Signature::default();
    match types.class(result) {
        Class::Void => {}
        class if class.is_aggregate() => signature
            .parameters
            .push(Parameter::Result(aggregate(types, result))),
        _ => signature.result = Some(types.ir_type(result)),
    }
    signature
        .parameters
        .extend(parameters.map(|ty| match types.class(ty).is_aggregate() {
            true => Parameter::Aggregate(aggregate(types, ty)),
            false => Parameter::Scalar(types.ir_type(ty)),
        }));
    signature
}

impl Lowering<'_> {
    /// Lowers the call `id`. An aggregate result goes to `destination`, or else to a new object.
    pub(super) fn call(
        &mut self,
        id: ExprId,
        callee: ExprId,
        arguments: List<ExprId>,
        destination: Option<Value>,
    ) -> Option<Value> {
        let (unit, types, expr) = (self.unit, self.types, self.unit.exprs[id]);
        let arguments = &unit.expr_lists[arguments];
        let mut signature = signature(
            types,
            expr.ty,
            arguments.iter().map(|&argument| unit.type_of(argument)),
        );
        let destination = types
            .class(expr.ty)
            .is_aggregate()
            .then(|| destination.unwrap_or_else(|| self.scratch(expr.ty)));
        let declared = types
            .pointee(unit.type_of(callee))
            .and_then(|function| types.signature(function));
        signature.fixed = match declared {
            Some(declared) if declared.is_variadic => {
                Some(declared.parameters.len() + destination.iter().len())
            }
            Some(declared) if !declared.has_prototype && self.may_save_registers(callee) => {
                Some(signature.parameters.len())
            }
            _ => None,
        };

        let mut values: SmallVec<[Value; 8]> = destination.into_iter().collect();
        for &argument in arguments {
            // A variable whose address a call took would have to stay in memory.
            values.push(match self.copied_as_vector(unit.type_of(argument)) {
                Some(_) => self.vector_in_memory(argument),
                None => self.value(argument),
            });
        }
        let address = self.value(callee);
        self.builder.origin = expr.origin;
        let result = self.builder.call(address, signature, &values);
        if !unit.always_inlined.is_empty()
            && let Some(global) = unit
                .direct_callee(callee)
                .filter(|global| unit.always_inlined.contains_key(global))
            && let Some(call) = self.builder.last(self.builder.block())
        {
            self.always_inlined.push((call, global));
        }
        if unit.never_returns(callee) {
            self.terminate(Terminator::unreachable());
            self.reopen();
        }
        (result.map(|result| self.received(result, expr.ty))).or(destination)
    }

    /// Whether a function without a prototype may turn out to be variadic, on a target where such
    /// a function has to be told which registers to save.
    fn may_save_registers(&self, callee: ExprId) -> bool {
        let is_defined =
            |function| matches!(self.unit.globals[function].definition, Definition::Code(_));
        self.platform.va_list == VaList::SystemV
            && !self.unit.direct_callee(callee).is_some_and(is_defined)
    }

    /// A parameter or result of type `ty`, whose upper bits the other side may have left unset.
    pub(super) fn received(&mut self, value: Value, ty: Type) -> Value {
        match self.types.memory_type(ty) {
            _ if self.types.is_bit_precise(ty) => self.without_padding(value, ty),
            Some(ty) if !self.platform.extends_narrow_integers => self.builder.narrow(value, ty),
            _ => value,
        }
    }
}
