//! NVIDIA's compiler driver, run as a child process.

use std::io;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use super::Compiled;
use crate::text::decode;

pub(super) fn compile(nvcc: &Path, path: &Path, source: &str, flags: &[String]) -> Result<Compiled, String> {
    let output = run(nvcc, path, source, flags).map_err(|error| format!("cannot run {}: {error}", nvcc.display()))?;
    let log = decode(&output.stderr);
    if !output.status.success() {
        return Err(format!("nvcc failed\n{log}"));
    }
    Ok(Compiled { ptx: decode(&output.stdout), log })
}

/// nvcc pastes paths into a shell's command line, so it is shown a copy of the source under a plain name.
fn run(nvcc: &Path, path: &Path, source: &str, flags: &[String]) -> io::Result<Output> {
    let scratch = tempfile::Builder::new().prefix("warpline").tempdir()?;
    let (copy, link) = (scratch.path().join("warpline_input.cu"), scratch.path().join("folder"));
    let quoted = path.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    std::fs::write(&copy, format!("#line 1 \"{quoted}\"\n{source}\n"))?;

    let mut folder = path.parent().unwrap_or(path);
    if folder.to_string_lossy().contains(['"', '\'', '`', '$', '\\', ',', '\n']) {
        std::os::unix::fs::symlink(folder, &link)?;
        folder = &link;
    }
    let mut command = Command::new(nvcc);
    command.arg("-I").arg(folder).arg("-ptx").args(flags).args(["-o", "-"]).arg(&copy).stdin(Stdio::null()).output()
}
