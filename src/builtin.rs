//! The pipelines and the demo program, built into the binary.

use std::borrow::Cow;

use callpipe_core::pipeline::BuiltinPipeline;
use callpipe_core::{Mount, register};

macro_rules! embed {
    (pipelines: $($pipeline:literal),*; other: $($path:literal),*) => {
        /// Each file under `pipelines/`, with its contents.
        pub const FILES: &[(&str, &str)] = &[
            $((concat!($pipeline, ".toml"), include_str!(concat!("../pipelines/", $pipeline, ".toml"))),)*
            $(($path, include_str!(concat!("../pipelines/", $path))),)*
        ];

        $(register!(BuiltinPipeline { name: $pipeline, path: concat!("<pipelines>/", $pipeline, ".toml") });)*
    };
}

embed!(pipelines: "full", "peak", "peak-x86-64", "fast", "whole", "small", "debug", "checked", "cs61c", "venus", "rars", "y86", "x86-64"; other: "demo/venus.s", "demo/rars.s", "demo/sum.ys", "demo/main.c", "demo/sum.c");

register!(Mount {
    folder: "<pipelines>",
    is_system: false,
    read
});

fn read(path: &str) -> Option<Cow<'static, [u8]>> {
    FILES
        .iter()
        .find(|(name, _)| *name == path)
        .map(|(_, text)| text.as_bytes().into())
}
