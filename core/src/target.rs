//! Targets, and the services through which shared passes learn about them.
//!
//! A crate such as the assembler states what it needs as a type, often `Box<dyn Trait>`. A target's
//! crate registers a [`Service`] that makes one. Neither the engine nor the shared crate ever
//! names an instruction set.

use std::any::{Any, TypeId, type_name};
use std::sync::{Arc, OnceLock};

use crate::pipeline::Part;
use crate::{Diagnostic, Error, Origin, Result};

/// A target that pipelines can name.
pub struct TargetDefinition {
    /// The name for `--target`, such as `riscv64`.
    pub name: &'static str,
    /// The name shared by targets that one back end serves, such as `riscv`.
    pub family: &'static str,
    /// The width of an address.
    pub pointer_bits: u32,
    /// Checks the processor and ABI that the user chose, and fills in their defaults.
    pub resolve: ResolveTarget,
}

type ResolveTarget = fn(march: Option<&str>, abi: Option<&str>) -> Result<(String, String)>;

inventory::collect!(TargetDefinition);

/// Something that one crate provides to another without either naming the other's passes.
pub struct Service {
    family: Option<&'static str>,
    provides: TypeId,
    make: &'static (dyn MakeService + Sync),
}

inventory::collect!(Service);

trait MakeService {
    fn make(&self, target: &Target) -> Box<dyn Any + Send + Sync>;
}

impl<T: Send + Sync + 'static, F: Fn(&Target) -> T> MakeService for F {
    fn make(&self, target: &Target) -> Box<dyn Any + Send + Sync> {
        Box::new(self(target))
    }
}

impl Service {
    /// Provides what `make` returns to one family of targets, or with `None` to all.
    /// `make` runs at most once for each target, when the service is first asked for.
    ///
    /// ```
    /// use callpipe_core::{Service, Target, register};
    ///
    /// struct WordBytes(u32);
    ///
    /// fn word_bytes(target: &Target) -> WordBytes {
    ///     WordBytes(target.pointer_bits / 8)
    /// }
    ///
    /// register!(Service::new(Some("riscv"), &word_bytes));
    /// ```
    pub const fn new<T: Send + Sync + 'static>(
        family: Option<&'static str>,
        make: &'static (impl Fn(&Target) -> T + Sync),
    ) -> Self {
        Self {
            family,
            provides: TypeId::of::<T>(),
            make,
        }
    }
}

/// The machine that a run builds for.
pub struct Target {
    /// Such as `riscv64`.
    pub name: &'static str,
    /// Such as `riscv`.
    pub family: &'static str,
    /// The width of an address.
    pub pointer_bits: u32,
    /// The processor and its extensions, such as `rv64gc`.
    pub march: String,
    /// The calling convention, such as `lp64d`.
    pub abi: String,
    pub(crate) parts: Vec<Arc<Part>>,
    services: Vec<(&'static Service, OnceLock<Box<dyn Any + Send + Sync>>)>,
    /// The first of a list of the same target with other processors.
    variant: OnceLock<Box<Target>>,
}

impl Target {
    /// Looks up a registered target.
    pub fn new(name: &str, march: Option<&str>, abi: Option<&str>) -> Result<Self> {
        Self::named_at(Origin::NONE, name, march, abi)
    }

    pub(crate) fn named_at(
        origin: Origin,
        name: &str,
        march: Option<&str>,
        abi: Option<&str>,
    ) -> Result<Self> {
        let Some(definition) =
            inventory::iter::<TargetDefinition>().find(|known| known.name == name)
        else {
            let mut names: Vec<_> = inventory::iter::<TargetDefinition>()
                .map(|known| known.name)
                .collect();
            names.sort_unstable();
            let help = format!("the targets are {}", names.join(", "));
            return Err(
                Diagnostic::error(origin, format!("unknown target `{name}`"))
                    .help(help)
                    .into(),
            );
        };
        let (march, abi) = (definition.resolve)(march, abi)?;
        Ok(Self::custom(
            definition.name,
            definition.family,
            definition.pointer_bits,
            &march,
            &abi,
        ))
    }

    /// A target that need not be registered. It gets the services of its family.
    pub fn custom(
        name: &'static str,
        family: &'static str,
        pointer_bits: u32,
        march: &str,
        abi: &str,
    ) -> Self {
        let services = inventory::iter::<Service>()
            .filter(|service| service.family.is_none_or(|own| own == family))
            .map(|service| (service, OnceLock::new()))
            .collect();
        Self {
            name,
            family,
            pointer_bits,
            march: march.into(),
            abi: abi.into(),
            parts: Vec::new(),
            services,
            variant: OnceLock::new(),
        }
    }

    /// The same target with another processor, as one function may ask for.
    pub fn with_march(&self, march: &str) -> Result<&Self> {
        let mut wanted = Some(Self::new(self.name, Some(march), Some(&self.abi))?);
        let mut known = self;
        while wanted.as_ref().is_some_and(|it| it.march != known.march) {
            known = known.variant.get_or_init(|| {
                let parts = self.parts.clone();
                Box::new(Self {
                    parts,
                    ..wanted.take().expect("it is still wanted")
                })
            });
        }
        Ok(known)
    }

    /// The service of type `T`, if any crate provides it for this target.
    pub fn optional_service<T: 'static>(&self) -> Option<&T> {
        let (service, made) = self
            .services
            .iter()
            .find(|(service, _)| service.provides == TypeId::of::<T>())?;
        made.get_or_init(|| service.make.make(self)).downcast_ref()
    }

    /// The service of type `T`, or an error that names it.
    pub fn service<T: 'static>(&self) -> Result<&T> {
        self.optional_service().ok_or_else(|| {
            Error::new(format!(
                "the target `{}` does not provide `{}`",
                self.name,
                type_name::<T>()
            ))
        })
    }
}
