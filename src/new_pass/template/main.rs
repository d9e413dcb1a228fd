//! All of callpipe, with one more pass. Try `cargo run -- run pipeline.toml --diff=PASS-NAME`.

mod pass;

fn main() -> std::process::ExitCode {
    callpipe::main()
}
