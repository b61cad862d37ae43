//! A progress bar on standard error, for work that lasts and only on a terminal.

use std::time::Duration;

use crossbeam::channel::{RecvTimeoutError, bounded};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use crate::Monitor;

const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{msg:30!} {wide_bar:.cyan/blue} {human_pos}/{human_len} blocks, {elapsed}";

pub(super) struct Progress {
    bar: ProgressBar,
    label: Mutex<String>,
}

impl Progress {
    /// Shows the blocks that the monitor's device has done, for as long as `work` runs.
    pub(super) fn during<T>(monitor: &Monitor, work: impl FnOnce(&Self) -> T) -> T {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let progress = &Self { bar, label: Mutex::default() };
        if progress.bar.is_hidden() {
            return work(progress);
        }
        std::thread::scope(|scope| {
            let (_working, ended) = bounded::<()>(0);
            scope.spawn(move || {
                let mut wait = DELAY;
                while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                    progress.draw(monitor);
                    wait = TICK;
                }
            });
            work(progress)
        })
    }

    fn draw(&self, monitor: &Monitor) {
        self.bar.set_message(self.label.lock().clone());
        self.bar.set_length(monitor.blocks());
        self.bar.set_position(monitor.blocks_done());
    }

    /// Names what is running now.
    pub(super) fn label(&self, label: &str) {
        label.clone_into(&mut self.label.lock());
    }

    /// Takes the bar away while `print` writes to the terminal.
    pub(super) fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        if self.bar.length().is_some() { self.bar.suspend(print) } else { print() }
    }
}
