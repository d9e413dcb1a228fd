//! Calls of the target's intrinsics, for which the target itself writes the IR.

use callpipe_core::Error;
use callpipe_ir::{Constant, Value};

use super::Lowering;
use crate::typed::ExprId;
use crate::types::Class;

impl Lowering<'_> {
    /// A vector is given as a value. As in gcc, a missing extension matters only in a function
    /// that is used, which is why `check` leaves that to here.
    pub(super) fn target_intrinsic(
        &mut self,
        id: ExprId,
        number: u16,
        arguments: &[ExprId],
    ) -> Option<Value> {
        let (unit, expr) = (self.unit, self.unit.exprs[id]);
        let mut values = Vec::new();
        for &argument in arguments {
            values.push(match self.types.class(unit.type_of(argument)) {
                Class::Vector => self.vector(argument),
                _ => self.value(argument),
            });
        }
        self.builder.origin = expr.origin;
        let extensions = (self.platform.extensions).expect("`check` has found it there");
        match extensions.expand(number, self.march, &mut self.builder, &values) {
            Ok(result) => Some(match self.types.memory_type(expr.ty) {
                Some(ty) => self.builder.narrow(result?, ty),
                None => result?,
            }),
            Err(why) => {
                self.failure.get_or_insert(Error::at(expr.origin, why));
                let ty = extensions.intrinsic(number).result.value_type()?;
                Some(self.builder.constant(ty, Constant::Undefined))
            }
        }
    }
}
