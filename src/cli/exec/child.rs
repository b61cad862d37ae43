//! Runs the program so that whoever started warpline can treat the two as one process.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sigset_t};

const PASSED_ON: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// Signals that wait for [`Signals::run`], in this thread and in those that it starts.
pub(super) struct Signals {
    held: sigset_t,
    mask_before: sigset_t,
}

impl Signals {
    pub(super) fn hold() -> Signals {
        let held = set_of(PASSED_ON.into_iter().chain([SIGCHLD]));
        let mut mask_before = set_of([]);
        // SAFETY: both sets are valid. Were `SIGCHLD` ignored, the child's status would be lost.
        unsafe {
            libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut mask_before);
        }
        Signals { held, mask_before }
    }

    /// Runs the command to its end, and passes on the signals that other processes send meanwhile.
    pub(super) fn run(self, mut command: Command) -> io::Result<ExitStatus> {
        // SAFETY: both are plain system calls, which a forked child may make.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask_before, std::ptr::null_mut());
                Ok(())
            });
        }
        let mut child = command.spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let mut about = MaybeUninit::<libc::siginfo_t>::zeroed();
            // SAFETY: zeros are a valid `siginfo_t`. The child has not been reaped, so the id is still its own.
            unsafe {
                let signal = libc::sigwaitinfo(&self.held, about.as_mut_ptr());
                // What the kernel sends for a terminal, such as Ctrl-C, has reached the child too.
                if PASSED_ON.contains(&signal) && about.assume_init().si_code != libc::SI_KERNEL {
                    libc::kill(child.id() as libc::pid_t, signal);
                }
            }
        }
    }
}

/// Ends this process as the child ended: with its exit status, or by its signal.
pub(super) fn end_like(status: ExitStatus) -> ! {
    let Some(signal) = status.signal() else { std::process::exit(status.code().unwrap_or(1)) };
    // SAFETY: these only change how this process ends. It leaves no core file, which would replace the child's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), std::ptr::null_mut());
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}
