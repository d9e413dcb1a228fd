//! Replaces many values in one sweep.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use crate::{Function, Value};

/// Values to be replaced by others.
///
/// For a few values, [`Function::replace_uses`] is simpler. For many, or for constants, a pass notes
/// its replacements here and calls [`Substitution::apply`] at the end.
#[derive(Default)]
pub struct Substitution {
    replacements: SecondaryMap<Value, PackedOption<Value>>,
    is_used: bool,
}

impl Substitution {
    /// Notes that `new` stands for `old` from now on.
    pub fn replace(&mut self, old: Value, new: Value) {
        let new = self.get(new);
        if new != old {
            self.replacements[old] = new.into();
            self.is_used = true;
        }
    }

    /// What stands for `value` now.
    #[inline]
    pub fn get(&self, mut value: Value) -> Value {
        while let Some(newer) = self.replacements[value].expand() {
            value = newer;
        }
        value
    }

    /// Rewrites every operand of `function`.
    pub fn apply(&self, function: &mut Function) {
        if !self.is_used {
            return;
        }
        if function.bindings.is_some() {
            for (old, _) in self.replacements.iter().filter(|it| it.1.is_some()) {
                function.hand_over(old, self.get(old));
            }
        }
        for index in 0..function.blocks().len() {
            let block = function.blocks()[index];
            let mut cursor = function.first(block);
            while let Some(inst) = cursor {
                function.map_args(inst, |value| self.get(value));
                cursor = function.next(inst);
            }
            function.map_terminator_uses(block, |value| self.get(value));
        }
    }
}
