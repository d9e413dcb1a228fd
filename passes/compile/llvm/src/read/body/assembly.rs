//! Inline assembly, from LLVM's spelling back to GNU C's.

use callpipe_core::Result;
use callpipe_ir::{AsmOperand, Detail, InlineAsm, Instruction, MemoryType, Op};

use super::memory::Place;
use super::{Body, Typed};
use crate::read::scan::Kind;
use crate::read::types::{Scalar, Type};

impl Body<'_, '_> {
    /// `asm FLAGS "TEMPLATE", "CONSTRAINTS"(ARGUMENTS)`, which returns its outputs as a `ty`.
    pub(super) fn assembly(&mut self, ty: Type, is_invoke: bool) -> Result<Typed> {
        while self.cursor.eat("sideeffect") || self.cursor.eat("alignstack") {}
        let is_intel = self.cursor.eat("inteldialect");
        if self.cursor.peek().kind != Kind::Text {
            return Err(self.cursor.unknown("a flag of `asm`"));
        }
        let text = self.cursor.advance().string();
        if is_invoke || is_intel && !text.trim().is_empty() {
            let what = if is_invoke { "invoke" } else { "inteldialect" };
            return Err(self.unsupported(format_args!("`asm` with `{what}`")));
        }
        self.cursor.expect(",")?;
        let constraints = self.cursor.take(Kind::Text, "constraints")?.string();
        let mut inputs = self.arguments()?.values.into_iter();
        self.call_facts()?;

        let mut types = Vec::new();
        ty.for_each_part((0, self.builder.origin), &mut |_, part| {
            types.push(part.clone());
            Ok(())
        })?;
        let (mut types, mut outputs) = (types.into_iter(), Vec::new());
        let (mut operands, mut clobbers, mut args) = (Vec::new(), Vec::new(), Vec::new());
        let miscounted = |this: &Self| this.error("the constraints do not suit the operands");
        for constraint in constraints.split(',').filter(|it| !it.is_empty()) {
            if let Some(clobber) = constraint.strip_prefix('~') {
                let name = clobber.trim_matches(['{', '}']);
                if !["memory", "cc", "dirflag", "fpsr", "flags"].contains(&name) {
                    clobbers.push(name.into());
                }
                continue;
            }
            // Of several alternatives, any will do.
            let first = constraint.split('|').next().unwrap_or_default();
            let mut constraint = first.replace('*', "");
            let ty = if first.contains('*') {
                if !first.contains(['m', 'o', 'A']) {
                    return Err(self.unsupported(format_args!("the constraint `{first}`")));
                }
                constraint.retain(|letter| "=moA".contains(letter));
                let address = inputs.next().filter(|it| it.ty == Type::Pointer);
                args.push(address.ok_or_else(|| miscounted(self))?.parts[0]);
                MemoryType::U8
            } else if first.starts_with('=') {
                let (scalar, ty) =
                    self.in_register(&types.next().ok_or_else(|| miscounted(self))?)?;
                let slot = self.slot(16, 16, None);
                outputs.push((slot, scalar));
                args.push(slot);
                ty
            } else {
                let value = inputs.next().ok_or_else(|| miscounted(self))?;
                let (scalar, ty) = self.in_register(&value.ty)?;
                args.push(match scalar {
                    // An input that is tied to an output in memory is stored there first.
                    _ if let Ok(tied) = constraint.parse::<usize>()
                        && operands.get(tied).is_some_and(AsmOperand::is_memory) =>
                    {
                        self.store_scalar(Place::plain(args[tied], 1), 0, scalar, value.parts[0]);
                        constraint = "m".into();
                        args[tied]
                    }
                    _ if constraint.chars().all(|letter| "moA".contains(letter)) => {
                        let slot = self.slot(16, 16, None);
                        self.store_scalar(Place::plain(slot, 16), 0, scalar, value.parts[0]);
                        slot
                    }
                    _ => value.parts[0],
                });
                ty
            };
            operands.push(AsmOperand {
                constraint,
                ty: ty.into(),
            });
        }
        if types.next().is_some() || inputs.next().is_some() {
            return Err(miscounted(self));
        }
        let asm = InlineAsm {
            template: template(&text)
                .ok_or_else(|| self.unsupported("a use of `$` in this `asm`"))?,
            operands,
            clobbers,
        };
        self.builder
            .emit(Instruction::new(Op::Asm, &args).with(Detail::Asm(asm.into())));
        let load = |(slot, scalar)| self.load_scalar(Place::plain(slot, 16), 0, scalar);
        Ok(Typed::new(ty, outputs.into_iter().map(load)))
    }

    fn in_register(&self, ty: &Type) -> Result<(Scalar, MemoryType)> {
        match ty.scalar() {
            Some(scalar @ Scalar::Float(ty)) => Ok((scalar, ty.into())),
            Some(scalar) => {
                let bytes = scalar.bits().div_ceil(8).next_power_of_two();
                Ok((scalar, MemoryType::int(bytes, false)))
            }
            None => Err(self.unsuited("asm", ty)),
        }
    }
}

/// LLVM writes `$0`, `${0:z}` and `${:uid}` for `%0`, `%z0` and `%=`, and `$(a$|b$)` for the same
/// text in each dialect, of which ours is the first.
fn template(text: &str) -> Option<String> {
    let text = text.replace('%', "%%");
    let (mut out, mut rest) = (String::new(), text.as_str());
    while let Some((before, after)) = rest.split_once('$') {
        out.push_str(before);
        rest = after.get(1..)?;
        match after.as_bytes()[0] {
            b'$' => out.push('$'),
            b'(' | b')' => {}
            b'|' => (_, rest) = rest.split_once("$)")?,
            b'0'..=b'9' => {
                out.push('%');
                rest = after;
            }
            b'{' => {
                let inside;
                (inside, rest) = rest.split_once('}')?;
                match inside.split_once(':').unwrap_or((inside, "")) {
                    ("", "uid") => out.push_str("%="),
                    ("", _) => return None,
                    (number, letter) => out.extend(["%", letter, number]),
                }
            }
            _ => return None,
        }
    }
    Some(out + rest)
}
