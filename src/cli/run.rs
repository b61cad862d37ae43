//! `warpline run`

use super::failure::Failure;
use super::options::LaunchOptions;
use super::session::with_session;

const EXAMPLES: &str = "\
Examples:
  warpline run nbody --size 8192
  warpline run scale.ptx --grid 4 --block 256 --arg f32:2 --arg x=x.npy --save x=out.npy
  warpline run all.cu --kernel iota --grid 1 --block 64 --arg 'y=u32[64]' --expect y=want.npy
  warpline run pipeline.toml --repeat 5 --json";

/// Runs kernels and reports their time and throughput
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Run {
    #[command(flatten)]
    options: LaunchOptions,
}

impl Run {
    pub(super) fn execute(self) -> Result<(), Failure> {
        with_session(&self.options, |session| {
            let (report, _) = session.execute(|kernel, launch| Ok((kernel.launch(launch)?, ())))?;
            session.finish(&report, &report, &report)
        })
    }
}
