//! Calls, described in enough detail for any target to apply its calling convention.

use std::sync::Arc;

use callpipe_ir::{Aggregate, MemoryType, Parameter, Signature, Terminator, Value};
use smallvec::SmallVec;

use super::Lowering;
use crate::list::List;
use crate::typed::ExprId;
use crate::types::{Class, Length, Type, TypeKind, Types};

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

pub(super) fn aggregate(types: &Types, ty: Type) -> Arc<Aggregate> {
    let mut aggregate = Aggregate {
        size: types[ty].size,
        align: types.align(types.value_type(ty)),
        fields: Vec::new(),
        is_opaque: false,
    };
    if aggregate.size <= Aggregate::MAX_FLATTENED {
        flatten(types, ty, 0, &mut aggregate);
    }
    Arc::new(aggregate)
}

fn flatten(types: &Types, ty: Type, offset: u64, into: &mut Aggregate) {
    /// Nested unions can have exponentially many scalars, and no convention needs them all.
    const MAX_FIELDS: usize = 1024;
    let mut repeat = |element: Type, count: u64| {
        (0..count)
            .for_each(|index| flatten(types, element, offset + index * types[element].size, into))
    };
    match types[ty].kind {
        TypeKind::Array(_, Length::Unknown) => into.is_opaque = true,
        _ if types[ty].size == 0 => {}
        TypeKind::Array(element, _) => repeat(element, types[ty].size / types[element].size),
        TypeKind::Vector(lane, count) => {
            repeat(Type::basic(lane), count.into());
            into.is_opaque = true;
        }
        TypeKind::Complex(part) => repeat(Type::basic(part), 2),
        TypeKind::Record(tag) => {
            for field in types.fields_of(tag).map(|id| &types.fields[id]) {
                into.is_opaque |= field.is_in_union;
                match field.bits.map(|bits| u32::from(bits.width)) {
                    _ if into.fields.len() > MAX_FIELDS => return,
                    Some(0) => {}
                    Some(width) => {
                        let ty = MemoryType::int(
                            width.div_ceil(8).next_power_of_two(),
                            types[field.ty].is_signed,
                        );
                        into.fields.push(((offset + field.offset) as u32, ty));
                    }
                    None => flatten(types, field.ty, offset + field.offset, into),
                }
            }
        }
        _ => into
            .fields
            .extend(types.memory_type(ty).map(|ty| (offset as u32, ty))),
    }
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
        signature.fixed = declared
            .filter(|declared| declared.is_variadic)
            .map(|declared| declared.parameters.len() + destination.iter().len());

        let mut values: SmallVec<[Value; 8]> = destination.into_iter().collect();
        for &argument in arguments {
            values.push(self.value(argument));
        }
        let address = self.value(callee);
        self.builder.origin = expr.origin;
        let result = self.builder.call(address, signature, &values);
        if unit.never_returns(callee) {
            self.terminate(Terminator::unreachable());
            self.reopen();
        }
        result.or(destination)
    }
}
