//! Ctrl-C. It cancels a running launch, so that the message can say where the kernel was, and otherwise exits at once.

use std::sync::Once;
use std::time::Duration;

use parking_lot::Mutex;

use super::failure::INTERRUPTED;
use crate::Monitor;

/// How long a cancelled launch is given to stop and report.
const GRACE: Duration = Duration::from_millis(500);

static RUNNING: Mutex<Option<Monitor>> = Mutex::new(None);
static MAY_EXIT: Mutex<()> = Mutex::new(());

/// Runs launches that Ctrl-C may cancel.
pub(super) fn cancellable<T>(monitor: Monitor, launches: impl FnOnce() -> T) -> T {
    install();
    *RUNNING.lock() = Some(monitor);
    let result = launches();
    *RUNNING.lock() = None;
    result
}

/// Runs work that would leave files behind if the program ended in the middle of it.
pub(super) fn deferred<T>(work: impl FnOnce() -> T) -> T {
    install();
    let _held = MAY_EXIT.lock();
    work()
}

fn install() {
    static INSTALLED: Once = Once::new();
    // Where a handler cannot be had, as in a background job that ignores Ctrl-C, the signal keeps its meaning.
    INSTALLED.call_once(|| drop(ctrlc::try_set_handler(on_interrupt)));
}

fn on_interrupt() {
    let running = RUNNING.lock().take();
    if let Some(monitor) = running {
        monitor.cancel();
        std::thread::sleep(GRACE);
    }
    let _held = MAY_EXIT.lock();
    std::process::exit(INTERRUPTED.into());
}
