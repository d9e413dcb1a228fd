//! The `embed-ir` pass: adds a copy of the module to a section of its own, which no executable gets.
//!
//! The section holds a [`Label`] as JSON, a zero byte, and then the [stored](Module::store) module,
//! compressed with zlib.

use std::collections::BTreeSet;

use callpipe_analysis::options;
use callpipe_asm::Object;
use callpipe_core::{About, Context, Error, Origin, Pass, Registration, Result, register};
use callpipe_ir::{Contents, Linkage, Module};
use callpipe_link::IR_SECTION;
use miniz_oxide::{deflate, inflate};
use serde::{Deserialize, Serialize};

/// The name of the pass.
pub const EMBED_IR: &str = "embed-ir";

/// The version of the section's format.
const VERSION: u32 = 1;

/// SQLite takes a twentieth of this.
const MOST_STORED_BYTES: usize = 1 << 30;

struct EmbedIr;

options! {
    /// The text of the pipeline that takes the IR to an object at the link. `cc -flto` sets it to the
    /// rest of its own, with `merge` and `internalize` added.
    pipeline: String = String::new(),
}

/// What the link needs to know of a module before it reads it.
#[derive(Serialize, Deserialize)]
pub struct Label {
    version: u32,
    pub pipeline: String,
    /// The names that it defines for other files, each with whether the definition is weak.
    pub exports: BTreeSet<(String, bool)>,
}

register!(Registration::pass::<EmbedIr>());

impl Pass for EmbedIr {
    const ABOUT: About = About::new(
        EMBED_IR,
        "Puts a copy of the IR into the object, for link-time optimisation",
    );
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(mut module: Module, options: &Options, cx: &Context) -> Result<Module> {
        if options.pipeline.is_empty() {
            return Err(Error::new("`embed-ir.pipeline` is not set"));
        }
        // The private labels of one file's assembly could clash with those of another's.
        if let Some(&(_, origin)) = module.header.assembly.first() {
            cx.remark(origin, || {
                "this keeps the file out of link-time optimisation".into()
            });
            return Ok(module);
        }
        // Intrinsics need their extensions, whatever processor the link is told of.
        let target = cx.target();
        if target
            .service::<callpipe_ir::Platform>()?
            .extensions
            .is_some()
            && target.march != callpipe_core::Target::new(target.name, None, None)?.march
        {
            let symbols = module.header.symbols.values_mut();
            for symbol in symbols.filter(|symbol| symbol.contents == Contents::Code) {
                symbol.march.get_or_insert_with(|| target.march.clone());
            }
        }
        let exported = module.header.symbols.iter().filter(|(_, symbol)| {
            !matches!(symbol.linkage, Linkage::Internal | Linkage::InlineOnly)
                && symbol.contents != Contents::Declared
        });
        let label = Label {
            version: VERSION,
            pipeline: options.pipeline.clone(),
            exports: exported
                .map(|(name, symbol)| (name.to_string(), symbol.linkage == Linkage::Weak))
                .collect(),
        };
        let mut bytes = serde_json::to_vec(&label).expect("a label is plain data");
        bytes.push(0);
        bytes.extend(deflate::compress_to_vec_zlib(
            &module.store(cx.session()),
            1,
        ));
        cx.count("bytes", bytes.len());
        module
            .header
            .assembly
            .push((as_assembly(&bytes), Origin::NONE));
        module.header.revision += 1;
        Ok(module)
    }
}

fn as_assembly(bytes: &[u8]) -> String {
    let mut text = format!(".pushsection {IR_SECTION},\"e\",@progbits\n");
    for line in bytes.chunks(256) {
        text += ".ascii \"";
        for &byte in line {
            if byte.is_ascii_alphanumeric() {
                text.push(byte.into());
            } else {
                text.push('\\');
                text.extend([6, 3, 0].map(|shift| char::from(b'0' + (byte >> shift & 7))));
            }
        }
        text += "\"\n";
    }
    text + ".popsection\n"
}

/// The label and the compressed module, if the object has a section that this callpipe can read.
pub fn embedded_in(object: &Object) -> Option<(Label, &[u8])> {
    let mut sections = object.sections.iter();
    let bytes = &sections
        .find(|it| it.name.name.as_str() == IR_SECTION)?
        .bytes;
    let end = bytes.iter().position(|&byte| byte == 0)?;
    let label: Label = serde_json::from_slice(&bytes[..end]).ok()?;
    (label.version == VERSION).then_some((label, &bytes[end + 1..]))
}

/// The module in the second part of a section.
pub fn restore(compressed: &[u8], cx: &Context) -> Result<Module> {
    let stored = inflate::decompress_to_vec_zlib_with_limit(compressed, MOST_STORED_BYTES);
    let stored = stored.map_err(|why| Error::new(format!("the stored IR is damaged: {why}")))?;
    Module::restore(&stored, cx)
}
