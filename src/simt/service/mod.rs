//! What a thread can ask of the machine beyond memory and arithmetic.

use std::time::Instant;

use super::{BlockContext, Failure, FaultKind, Intent};
use crate::ir::{Service, SiteId, Space};

/// Longer strings are cut.
const MAX_STRING_BYTES: u64 = 1 << 20;

/// The state behind the services, which lasts as long as the device.
#[derive(Debug)]
pub(crate) struct Services {
    epoch: Instant,
}

impl Services {
    pub(crate) fn new() -> Services {
        Services { epoch: Instant::now() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Caller<'c, 'a> {
    pub context: &'c BlockContext<'a>,
    pub site: SiteId,
    /// The linear index in the block.
    pub thread: usize,
}

/// Gives the service's results, padded with zeros.
pub(crate) fn call(service: &Service, operands: &[u64], caller: Caller) -> Result<[u64; 4], Failure> {
    match service {
        Service::Clock => Ok([caller.context.grid.services.epoch.elapsed().as_nanos() as u64, 0, 0, 0]),
        Service::AssertFail => {
            let (condition, file) = (caller.string(operands[0])?, caller.string(operands[1])?);
            Err(caller.fail(FaultKind::Assert, format!("`{condition}` does not hold at {file}:{}", operands[2])))
        }
    }
}

impl Caller<'_, '_> {
    fn fail(self, kind: FaultKind, detail: String) -> Failure {
        Failure::new(kind, detail, self.site, self.thread)
    }

    /// An aligned integer at a generic address.
    fn read(self, address: u64, bytes: u8) -> Result<u64, Failure> {
        let Caller { context, site, thread } = self;
        let intent = Intent { space: Space::Generic, bytes: bytes.into(), writes: false, site, thread };
        Ok(context.locate(intent, address)?.load(0, bytes).unwrap_or_default())
    }

    /// The C string at a generic address.
    fn string(self, address: u64) -> Result<String, Failure> {
        let bytes = (0..MAX_STRING_BYTES).map(|offset| Ok(self.read(address.wrapping_add(offset), 1)? as u8));
        let bytes: Vec<u8> = bytes.take_while(|byte| !matches!(byte, Ok(0))).collect::<Result<_, Failure>>()?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
