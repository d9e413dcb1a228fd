//! The target x86-64, whose programs run on the host.

mod code;
mod intrinsics;
mod linking;
mod processors;
mod running;
mod tools;
mod vectors;
