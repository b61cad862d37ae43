//! `warpline exec`: runs a program that finds warpline where it looks for CUDA.

#[cfg(drop_in)]
mod child;
#[cfg(drop_in)]
mod environment;

use std::ffi::OsString;

use clap::{Args, ValueHint};

use super::failure::Failure;
use super::options::DeviceOptions;

const EXAMPLES: &str = "\
Examples:
  warpline exec ./app
  warpline exec --gpu h100 ctest --output-on-failure
  warpline exec python -m pytest

The exit status is the program's.";

/// Runs a CUDA program, and its children, with warpline as their GPU
#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(super) struct Exec {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    device: DeviceOptions,
}

impl Exec {
    #[cfg(not(drop_in))]
    pub(super) fn execute(self) -> Result<(), Failure> {
        Err(Failure::input("`exec` is unavailable in this build: it needs x86-64 Linux with glibc, linked dynamically"))
    }

    #[cfg(drop_in)]
    pub(super) fn execute(self) -> Result<(), Failure> {
        let signals = child::Signals::hold();
        let environment = environment::Environment::new(&self.device)?;
        let mut command = std::process::Command::new(&self.command[0]);
        environment.apply(command.args(&self.command[1..]))?;
        let cannot_run = |error| Failure::input(format!("cannot run {}: {error}", self.command[0].display()));
        let status = signals.run(command).map_err(cannot_run)?;
        drop(environment);
        child::end_like(status)
    }
}
