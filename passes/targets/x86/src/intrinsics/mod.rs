//! The intrinsics of `<immintrin.h>`, and the extensions that one function can ask for.
//!
//! The headers declare only types and constants. Each intrinsic is a row of `table.txt`, which says
//! what IR a call becomes.

mod assembly;
mod cpu;
mod expand;
mod lanes;
mod table;

use callpipe_core::{Mount, register};
use callpipe_ir::{Builder, Extensions, Intrinsic, Value};

use crate::features::{Feature, Features};
use table::TABLE;

const FOLDER: &str = "<x86>";

/// The usual headers. What gcc splits among them by extension, each of these has all of.
const NARROW_HEADERS: &str = "mmintrin.h xmmintrin.h emmintrin.h pmmintrin.h tmmintrin.h \
    smmintrin.h nmmintrin.h wmmintrin.h popcntintrin.h";
const WIDE_HEADERS: &str = "immintrin.h x86intrin.h x86gprintrin.h";

fn header(name: &str) -> Option<&'static [u8]> {
    let is_among = |names: &str| names.split(' ').any(|known| known == name);
    Some(match name {
        "cpuid.h" => include_bytes!("../../include/cpuid.h"),
        "mm_malloc.h" => include_bytes!("../../include/mm_malloc.h"),
        _ if is_among(NARROW_HEADERS) => include_bytes!("../../include/emmintrin.h"),
        _ if is_among(WIDE_HEADERS) => include_bytes!("../../include/immintrin.h"),
        _ => return None,
    })
}

register!(Mount {
    folder: FOLDER,
    is_system: true,
    read: |name| header(name).map(Into::into),
});

/// Every intrinsic, in the order of the table.
pub fn all() -> impl Iterator<Item = Intrinsic> {
    TABLE.rows.iter().map(|row| row.definition().intrinsic)
}

#[derive(Debug)]
pub(crate) struct X86;

fn features(march: &str) -> Features {
    march.parse().unwrap_or_default()
}

impl Extensions for X86 {
    fn include_folder(&self) -> &'static str {
        FOLDER
    }

    fn header(&self) -> (&'static str, &'static str) {
        ("immintrin.h", "__m64")
    }

    fn extend(&self, march: &str, options: &str) -> Result<String, String> {
        let mut march = String::from(march);
        for option in options.split(',').map(str::trim) {
            match option {
                _ if let Some(processor) = option.strip_prefix("arch=") => march = processor.into(),
                _ if let Some(more) = Features::option(option) => march += &more,
                _ if option.starts_with("tune=") || option == "fpmath=sse" => {}
                _ => return Err(format!("the `target` option `{option}` is not supported")),
            }
        }
        Ok(march.parse::<Features>()?.to_string())
    }

    fn includes(&self, march: &str, other: &str) -> bool {
        let (own, other) = (features(march), features(other));
        Feature::all().all(|feature| own.has(feature) || !other.has(feature))
    }

    fn macros(&self, march: &str) -> Vec<String> {
        let own = features(march);
        let names = Feature::all().filter(|&it| own.has(it)).map(Feature::name);
        (["sse", "sse2", "fxsr"].into_iter().chain(names))
            .map(|name| format!("__{}__", name.to_uppercase().replace('.', "_")))
            .collect()
    }

    fn find(&self, name: &[u8]) -> Option<u16> {
        // The standard headers ask about builtins, which must not cost the reading of the table.
        let may_be_there = match name.strip_prefix(b"__builtin_") {
            Some(rest) => rest.starts_with(b"ia32_") || rest.starts_with(b"cpu_"),
            None => name.starts_with(b"_"),
        };
        may_be_there.then(|| TABLE.find(name))?
    }

    fn intrinsic(&self, number: u16) -> Intrinsic {
        TABLE.rows[usize::from(number)].definition().intrinsic
    }

    fn expand(
        &self,
        number: u16,
        march: &str,
        code: &mut Builder,
        args: &[Value],
    ) -> Result<Option<Value>, String> {
        let (definition, features) = (
            TABLE.rows[usize::from(number)].definition(),
            features(march),
        );
        match definition.feature {
            Some(feature) if !features.has(feature) => {
                let (name, feature) = (definition.intrinsic.name, feature.name());
                Err(format!(
                    "`{name}` needs the extension `{feature}`: compile with `-m{feature}`, \
                     or give this function `__attribute__((target(\"{feature}\")))`"
                ))
            }
            _ => Ok(expand::call(&definition, features, code, args)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TABLE;

    #[test]
    fn no_name_has_two_rows() {
        for (number, row) in (0..).zip(&TABLE.rows) {
            assert_eq!(
                TABLE.find(row.name.as_bytes()),
                Some(number),
                "{}",
                row.name
            );
        }
    }
}
