//! Contexts. They share the device; each owns what was made in it, and remembers a kernel's fault.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::device::Ordinal;
use super::{allocation, registration};
use crate::cuda::abi::{Calls, Code, Handle, Object, Out, Status, ThreadStack, destroy_owned_by, require};
use crate::cuda::graph::capture;
use crate::cuda::process::{device, flush_output};

/// Each `CUlimit` as it starts. Only the stack's and the heap's have any effect.
const DEFAULT_LIMITS: [u64; 7] = [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0];
const STACK_LIMIT: usize = 0;
const HEAP_LIMIT: usize = 2;
/// A frame that saves PTX's virtual registers is larger than one of machine code.
const STACK_SCALE: u64 = 16;
const MAX_STACK_BYTES: u64 = 256 << 10;
const ALL_FLAGS: u32 = 0xff;
const FOUR_BYTE_BANKS: u32 = 1;
const API_VERSION: u32 = 3020;

static PRIMARY: LazyLock<Handle<Context>> = LazyLock::new(|| Handle::new(Context::new(0)));
/// Retains of the primary context that have not been released, and whether the runtime API holds it too.
static PRIMARY_USERS: Mutex<(u32, bool)> = Mutex::new((0, false));

thread_local! {
    static CURRENT: ThreadStack<Handle<Context>> = const { ThreadStack::new() };
}

pub(crate) struct Context(Mutex<State>);

struct State {
    /// A fault stays until the context is destroyed or reset.
    health: Status,
    flags: u32,
    limits: [u64; DEFAULT_LIMITS.len()],
    cache_preference: u32,
}

impl Object for Context {
    const MISSING: Code = Code::DeviceUninitialized;
}

impl State {
    fn new(flags: u32) -> State {
        State { health: Ok(()), flags, limits: DEFAULT_LIMITS, cache_preference: 0 }
    }
}

impl Context {
    fn new(flags: u32) -> Context {
        Context(Mutex::new(State::new(flags)))
    }

    /// Null if the thread has none.
    pub(crate) fn current_handle() -> Handle<Context> {
        CURRENT.with(ThreadStack::top).unwrap_or(Handle::NULL)
    }

    pub(crate) fn current() -> Status<Arc<Context>> {
        let handle = Context::current_handle();
        handle.get().map_err(|missing| if handle.is_null() { missing } else { Code::ContextIsDestroyed })
    }

    /// The context in which the runtime API works.
    pub(crate) fn current_or_primary() -> Status<Arc<Context>> {
        if Context::current_handle().is_null() {
            Context::use_primary();
        }
        Context::current()
    }

    pub(super) fn use_primary() {
        PRIMARY_USERS.lock().1 = true;
        set_current(*PRIMARY);
    }

    pub(crate) fn health(&self) -> Status {
        self.0.lock().health
    }

    pub(super) fn poison(&self, fault: Code) {
        self.0.lock().health = Err(fault);
    }

    fn set_flags(&self, flags: u32) -> Status {
        require(flags & !ALL_FLAGS == 0).map(|()| self.0.lock().flags = flags)
    }
}

pub(super) fn register(calls: &mut Calls) {
    calls.on_device("cuDevicePrimaryCtxRetain", |out, device: Ordinal| {
        device.answer(out, *PRIMARY).map(|()| PRIMARY_USERS.lock().0 += 1)
    });
    calls.on_device("cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2", release_primary);
    calls.on_device("cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2", |device: Ordinal| {
        device.check().and_then(|()| reset_primary())
    });
    calls.on_device("cudaDeviceReset cudaThreadExit", reset_primary);
    calls.on_device("cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2", |device: Ordinal, flags| {
        device.check().and_then(|()| PRIMARY.get()?.set_flags(flags))
    });
    calls.on_device("cuDevicePrimaryCtxGetState", |device: Ordinal, flags, active: Out<i32>| {
        device.answer(flags, PRIMARY.get()?.0.lock().flags)?;
        active.set((*PRIMARY_USERS.lock() != (0, false)).into())
    });

    calls.on_device("cuCtxCreate_v2", create);
    calls.on_device("cuCtxCreate_v3", |out, _affinities: usize, _: i32, flags, device| create(out, flags, device));
    calls.on_device("cuCtxCreate_v4", |out, _parameters: usize, flags, device| create(out, flags, device));
    calls.on_device("cuCtxDestroy cuCtxDestroy_v2 cuCtxDetach", destroy);
    calls.on_device("cuCtxGetCurrent", |out: Out<_>| out.set(Context::current_handle()));
    calls.on_device("cuCtxSetCurrent", |context: Handle<Context>| {
        if context.is_null() { Ok(()) } else { context.get().map(drop) }.map(|()| set_current(context))
    });
    calls.on_device("cuCtxPushCurrent cuCtxPushCurrent_v2", |context: Handle<Context>| {
        context.get().map(|_| CURRENT.with(|stack| stack.push(context)))
    });
    calls.on_device("cuCtxPopCurrent cuCtxPopCurrent_v2", |out: Out<_>| {
        CURRENT.with(ThreadStack::pop).map(|context| out.offer(context)).ok_or(Context::MISSING)
    });

    calls.in_context("cuCtxSynchronize cudaDeviceSynchronize cudaThreadSynchronize", synchronise);
    calls.on_device("cuCtxSynchronize_v2", |context| or_current(context).get()?.health().and_then(|()| synchronise()));
    register_settings(calls);
}

fn register_settings(calls: &mut Calls) {
    calls.on_device("cuCtxGetDevice", |out: Out<i32>| Context::current().and_then(|_| out.set(0)));
    calls.on_device("cuCtxGetDevice_v2", |out: Out<i32>, context| or_current(context).get().and_then(|_| out.set(0)));
    calls.on_device("cuCtxGetId", |context, out: Out<u64>| {
        or_current(context).get().and_then(|_| out.set(or_current(context).0))
    });
    calls.on_device("cuCtxGetApiVersion", |context, out: Out<u32>| {
        or_current(context).get().and_then(|_| out.set(API_VERSION))
    });
    calls.in_context("cuCtxGetFlags cudaGetDeviceFlags", |out: Out<u32>| out.set(Context::current()?.0.lock().flags));
    calls.in_context("cuCtxSetFlags cudaSetDeviceFlags", |flags| Context::current()?.set_flags(flags));
    calls.in_context("cuCtxGetLimit cudaDeviceGetLimit cudaThreadGetLimit", |out: Out<u64>, limit: u32| {
        if limit as usize == HEAP_LIMIT {
            return out.set(device()?.heap_bytes());
        }
        out.set(*Context::current()?.0.lock().limits.get(limit as usize).ok_or(Code::UnsupportedLimit)?)
    });
    calls.in_context("cuCtxSetLimit cudaDeviceSetLimit cudaThreadSetLimit", |limit: u32, value: u64| {
        let device = device()?;
        let stack = value.saturating_mul(STACK_SCALE).min(MAX_STACK_BYTES) as u32;
        match limit as usize {
            STACK_LIMIT => device.set_stack_bytes(stack.max(device.stack_bytes())),
            HEAP_LIMIT if value != device.heap_bytes() => {
                device.set_heap_bytes(value).map_err(|_| Code::InvalidValue)?
            }
            _ => {}
        }
        *Context::current()?.0.lock().limits.get_mut(limit as usize).ok_or(Code::UnsupportedLimit)? = value;
        Ok(())
    });
    // Preferences about caches are hints, which a device may ignore.
    calls.in_context("cuCtxGetCacheConfig cudaDeviceGetCacheConfig cudaThreadGetCacheConfig", |out: Out<u32>| {
        out.set(Context::current()?.0.lock().cache_preference)
    });
    calls.in_context("cuCtxSetCacheConfig cudaDeviceSetCacheConfig cudaThreadSetCacheConfig", |preference: u32| {
        require(preference <= 3).and_then(|()| Context::current()).map(|it| it.0.lock().cache_preference = preference)
    });
    calls.in_context("cuCtxGetSharedMemConfig cudaDeviceGetSharedMemConfig", |out: Out<u32>| out.set(FOUR_BYTE_BANKS));
    calls.in_context("cuCtxSetSharedMemConfig cudaDeviceSetSharedMemConfig", |size: u32| require(size <= 2));
    calls.in_context("cuCtxResetPersistingL2Cache cudaCtxResetPersistingL2Cache", || Ok(()));
}

fn synchronise() -> Status {
    flush_output();
    capture::forbid_any()
}

fn or_current(context: Handle<Context>) -> Handle<Context> {
    if context.is_null() { Context::current_handle() } else { context }
}

/// Replaces the top of the thread's stack, or with null removes it.
fn set_current(context: Handle<Context>) {
    CURRENT.with(|stack| {
        stack.pop();
        if !context.is_null() {
            stack.push(context);
        }
    });
}

fn create(out: Out<Handle<Context>>, flags: u32, device: Ordinal) -> Status {
    device.check()?;
    require(flags & !ALL_FLAGS == 0)?;
    out.set_with(|| {
        let context = Handle::new(Context::new(flags));
        CURRENT.with(|stack| stack.push(context));
        Ok(context)
    })
}

fn destroy(context: Handle<Context>) -> Status {
    if context == *PRIMARY {
        return Err(Context::MISSING);
    }
    context.destroy()?;
    if Context::current_handle() == context {
        set_current(Handle::NULL);
    }
    clear(context)
}

fn release_primary(device: Ordinal) -> Status {
    device.check()?;
    let mut users = PRIMARY_USERS.lock();
    users.0 = users.0.checked_sub(1).ok_or(Context::MISSING)?;
    if *users == (0, false) { reset_primary() } else { Ok(()) }
}

fn reset_primary() -> Status {
    *PRIMARY.get()?.0.lock() = State::new(0);
    clear(*PRIMARY)?;
    registration::reset_variables()
}

fn clear(context: Handle<Context>) -> Status {
    flush_output();
    destroy_owned_by(context);
    allocation::free_owned_by(context)
}
