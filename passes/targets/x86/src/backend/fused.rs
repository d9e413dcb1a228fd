//! The 48 mnemonics of fused multiply-add.

use iced_x86::Mnemonic::{self, *};

/// Which operands are multiplied, and which is added to the product.
#[derive(Clone, Copy)]
pub enum Order {
    Of132,
    Of213,
    Of231,
}

/// By what is negated, then by the format, then by [`Order`].
const MNEMONICS: [[[Mnemonic; 3]; 4]; 4] = [
    [
        [Vfmadd132ss, Vfmadd213ss, Vfmadd231ss],
        [Vfmadd132sd, Vfmadd213sd, Vfmadd231sd],
        [Vfmadd132ps, Vfmadd213ps, Vfmadd231ps],
        [Vfmadd132pd, Vfmadd213pd, Vfmadd231pd],
    ],
    [
        [Vfmsub132ss, Vfmsub213ss, Vfmsub231ss],
        [Vfmsub132sd, Vfmsub213sd, Vfmsub231sd],
        [Vfmsub132ps, Vfmsub213ps, Vfmsub231ps],
        [Vfmsub132pd, Vfmsub213pd, Vfmsub231pd],
    ],
    [
        [Vfnmadd132ss, Vfnmadd213ss, Vfnmadd231ss],
        [Vfnmadd132sd, Vfnmadd213sd, Vfnmadd231sd],
        [Vfnmadd132ps, Vfnmadd213ps, Vfnmadd231ps],
        [Vfnmadd132pd, Vfnmadd213pd, Vfnmadd231pd],
    ],
    [
        [Vfnmsub132ss, Vfnmsub213ss, Vfnmsub231ss],
        [Vfnmsub132sd, Vfnmsub213sd, Vfnmsub231sd],
        [Vfnmsub132ps, Vfnmsub213ps, Vfnmsub231ps],
        [Vfnmsub132pd, Vfnmsub213pd, Vfnmsub231pd],
    ],
];

impl Order {
    /// The mnemonic with this order that computes the same as `other`.
    pub fn of(self, other: Mnemonic) -> Mnemonic {
        let mut rows = MNEMONICS.as_flattened().iter();
        rows.find(|row| row.contains(&other)).expect("it is fused")[self as usize]
    }
}

/// The mnemonic for a [`Shape::Fused`](super::Shape::Fused).
pub fn fused_mnemonic(
    negates_product: bool,
    negates_addend: bool,
    is_packed: bool,
    is_double: bool,
) -> Mnemonic {
    let index = |high, low| 2 * usize::from(high) + usize::from(low);
    let formats = MNEMONICS[index(negates_product, negates_addend)];
    formats[index(is_packed, is_double)][Order::Of213 as usize]
}
