//! AT&T syntax.

mod operand;

pub use operand::{Address, Instruction, Modifier, Operand, Prefix};
