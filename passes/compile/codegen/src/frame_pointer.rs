//! The `frame-pointer` pass: gives every function a frame pointer, as `-fno-omit-frame-pointer` does.
//!
//! That takes a register, but links the frames into a list and keeps each variable at one offset.
//! Otherwise only a function that moves its stack pointer, as for `alloca`, has one.

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};

use crate::{ALLOCATED, Function, Header, Module};

struct FramePointer;

register!(Registration::function_pass::<FramePointer>());

impl FunctionPass for FramePointer {
    const ABOUT: About = About::new(
        "frame-pointer",
        "Turns off frame-pointer omission: keeps a register pointing at every frame",
    )
    .forbids(&[ALLOCATED]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        if !function.has_frame_pointer && !function.blocks.is_empty() {
            cx.changed(function.origin, "functions", || {
                format!("gave `{}` a frame pointer", function.name)
            });
        }
        function.has_frame_pointer = true;
        // The register must be saved before anything runs.
        function.late_prologue = None;
        Ok(())
    }
}
