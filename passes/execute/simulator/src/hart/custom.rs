//! Executing a pipeline's own instructions, by evaluating what their tables say.

use callpipe_riscv::isa::custom::Inputs;

use super::{Bus, Hart, Operands};

impl Hart {
    fn inputs(&self, operands: Operands) -> Inputs {
        Inputs {
            registers: [operands.rs1, operands.rs2, operands.rs3].map(|it| self.x[it as usize]),
            immediate: operands.immediate as i32,
            loaded: 0,
        }
    }

    /// The address that the custom instruction with this number is about to access, if any.
    pub(crate) fn custom_address(&self, number: u8, operands: Operands) -> Option<u64> {
        let access = self.custom.all()[usize::from(number)]
            .meaning
            .access
            .as_ref()?;
        Some(self.unsigned(access.address.evaluate(&self.inputs(operands)) as u64))
    }

    #[inline(never)]
    pub(super) fn execute_custom<B: Bus>(
        &mut self,
        number: u8,
        operands: Operands,
        bus: &mut B,
    ) -> Result<(), B::Error> {
        let meaning = &self.custom.all()[usize::from(number)].meaning;
        let mut inputs = self.inputs(operands);
        if let Some(access) = &meaning.access {
            let (address, size) = (
                access.address.evaluate(&inputs) as u64,
                access.ty.bytes() as u8,
            );
            if access.is_store {
                return bus.store(address, size, meaning.value.evaluate(&inputs) as u64);
            }
            inputs.loaded = access.ty.wrap(bus.load(address, size)?.into()) as i64;
        }
        *self.x_mut(operands.rd) = meaning.value.evaluate(&inputs) as u64;
        Ok(())
    }
}
