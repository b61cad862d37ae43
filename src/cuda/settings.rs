//! What `warpline exec` tells the library in each of the program's processes.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Device, Engine, GpuModel};

/// The settings travel in an environment variable, as JSON.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// The version of warpline that wrote them.
    pub version: String,
    /// The GPU model, in TOML.
    pub gpu: Option<String>,
    pub engine: String,
    pub threads: usize,
    pub timeout: Option<Duration>,
    pub schedule_seed: Option<u64>,
    pub padding: u32,
    pub profile: bool,
    pub check: bool,
    /// Where each process leaves its record, if either of those is on.
    pub records: Option<PathBuf>,
}

impl Settings {
    pub(crate) const VARIABLE: &str = "WARPLINE_EXEC";
    pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The defaults, for a program that has loaded the library without `warpline exec`.
    pub(super) fn from_environment() -> Result<Settings, String> {
        let Ok(json) = std::env::var(Self::VARIABLE) else { return Ok(Settings::default()) };
        let settings = serde_json::from_str(&json).ok().filter(|settings: &Settings| settings.version == Self::VERSION);
        settings.ok_or_else(|| format!("{} was not set by this version of warpline", Self::VARIABLE))
    }

    pub(super) fn device(&self) -> Result<Device, String> {
        let gpu = self.gpu.as_deref().map(GpuModel::from_toml).transpose().map_err(|error| error.to_string())?;
        let engine = Engine::named(&self.engine);
        let builder = Device::builder().gpu(gpu.unwrap_or_default()).engine(engine.unwrap_or_default());
        builder
            .schedule_seed(self.schedule_seed)
            .threads(self.threads)
            .timeout(self.timeout)
            .build()
            .map_err(|error| error.to_string())
    }
}
