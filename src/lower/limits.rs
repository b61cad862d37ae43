//! The sizes past which a module is refused. `docs/limits.md` states them for users.

/// Bytes in one `.global` variable.
pub(super) const VARIABLE_BYTES: u64 = 16 << 30;
/// Bytes of `.const` variables in one PTX text.
pub(super) const CONSTANT_BYTES: u64 = 64 << 10;
/// Bytes of static shared memory in one kernel. The GPU model sets a lower limit at launch.
pub(super) const SHARED_BYTES: u64 = 1 << 20;
/// Bytes of local memory in one thread.
pub(super) const LOCAL_BYTES: u64 = 512 << 10;
/// Bytes in a kernel's parameters, and in any one parameter of a function.
pub(super) const PARAMETER_BYTES: u64 = 32 << 10;
/// Braces around a statement in a function.
pub(super) const SCOPE_DEPTH: usize = 256;
/// Calls through which a source line was inlined. Outer ones past this are dropped.
pub(super) const SOURCE_DEPTH: usize = 256;
/// IR instructions and branch targets in one kernel, with all that it calls.
pub(super) const KERNEL_SIZE: usize = 4_000_000;
/// Problems reported for one kernel.
pub(super) const DIAGNOSTICS: usize = 200;
