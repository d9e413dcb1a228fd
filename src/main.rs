//! The `callpipe` binary.

fn main() -> std::process::ExitCode {
    callpipe::main()
}
