//! The `warpline` command.

fn main() -> std::process::ExitCode {
    warpline::command_line()
}
