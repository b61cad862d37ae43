//! Streams. Work runs as it is submitted, unless the stream is being captured, so a stream is always idle.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{AttributeValue, Context};
use crate::cuda::abi::{
    Address, Callback, Calls, Code, Handle, In, Object, Out, Status, null_stream_is_per_thread, require,
};
use crate::cuda::graph::capture;
use crate::cuda::operation::Operation;
use crate::cuda::process::flush_output;

const NON_BLOCKING: u32 = 1;
/// The greatest and the least.
const PRIORITIES: [i32; 2] = [-5, 0];

#[derive(Default)]
struct Stream {
    flags: u32,
    priority: i32,
    /// All are hints about scheduling and caches.
    attributes: Mutex<BTreeMap<u32, AttributeValue>>,
}

impl Object for Stream {}

/// A stream's handle, or one of the numbers that stand for a default stream.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct StreamArg(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StreamId {
    Legacy,
    PerThread(libc::pthread_t),
    Created(u64),
}

pub(crate) struct Resolved {
    pub id: StreamId,
    /// Whether the legacy stream waits for this one.
    pub blocking: bool,
}

impl StreamArg {
    pub(crate) const DEFAULT: StreamArg = StreamArg(0);

    pub(crate) fn resolve(self) -> Status<Resolved> {
        let id = match self.0 {
            0 if !null_stream_is_per_thread() => StreamId::Legacy,
            1 => StreamId::Legacy,
            0 | 2 => StreamId::PerThread(capture::this_thread()),
            handle => {
                return Ok(Resolved { id: StreamId::Created(handle), blocking: self.get()?.flags != NON_BLOCKING });
            }
        };
        Ok(Resolved { id, blocking: true })
    }

    pub(crate) fn submit(self, operation: Operation) -> Status {
        capture::divert(self.resolve()?.id, operation)?.map_or(Ok(()), |operation| operation.run())
    }

    /// Succeeds if the host may wait for the stream.
    fn synchronise(self) -> Status {
        flush_output();
        capture::forbid(self.resolve()?.id)
    }

    fn handle(self) -> Option<Handle<Stream>> {
        (self.0 > 2).then_some(Handle::from_number(self.0))
    }

    fn get(self) -> Status<Arc<Stream>> {
        self.handle().map_or_else(|| Ok(Arc::default()), Handle::get)
    }

    fn context(self) -> Status<Handle<Context>> {
        self.handle().map_or_else(|| Context::current().map(|_| Context::current_handle()), Handle::owner)
    }
}

pub(super) fn register(calls: &mut Calls) {
    calls.in_context("cudaStreamCreate", |out| create(out, 0, 0));
    calls.in_context("cuStreamCreate cudaStreamCreateWithFlags", |out, flags| create(out, flags, 0));
    calls.in_context("cuStreamCreateWithPriority cudaStreamCreateWithPriority", create);
    calls.on_device("cuStreamDestroy cuStreamDestroy_v2 cudaStreamDestroy", |stream: StreamArg| {
        capture::abandon(stream.resolve()?.id);
        stream.handle().ok_or(Stream::MISSING)?.destroy()
    });
    calls.in_context("cuStreamSynchronize cudaStreamSynchronize cuStreamQuery cudaStreamQuery", StreamArg::synchronise);

    calls.in_context("cuLaunchHostFunc cudaLaunchHostFunc", |stream: StreamArg, function: Callback, argument| {
        stream.submit(Operation::Host(function.ok_or(Code::InvalidValue)?, argument))
    });
    calls.in_context("cuStreamAddCallback cudaStreamAddCallback", add_callback);
    calls.in_context("cuStreamWriteValue32 cuStreamWriteValue32_v2", |stream: StreamArg, to: Address, value| {
        stream.submit(Operation::Fill(super::Fill::rows(to, 0, value, 4, [1, 1])))
    });

    calls.on_device("cuCtxGetStreamPriorityRange cudaDeviceGetStreamPriorityRange", |least: Out<_>, most: Out<_>| {
        most.offer(PRIORITIES[0]);
        least.offer(PRIORITIES[1]);
        Ok(())
    });
    calls.on_device("cuStreamGetFlags cudaStreamGetFlags", |stream: StreamArg, out: Out<_>| {
        out.set(stream.get()?.flags)
    });
    calls.on_device("cuStreamGetPriority cudaStreamGetPriority", |stream: StreamArg, out: Out<_>| {
        out.set(stream.get()?.priority)
    });
    calls.on_device("cuStreamGetId cudaStreamGetId", |stream: StreamArg, out: Out<u64>| match stream.resolve()?.id {
        StreamId::Legacy => out.set(1),
        StreamId::PerThread(id) | StreamId::Created(id) => out.set(id),
    });
    calls.on_device("cuStreamGetDevice cudaStreamGetDevice", |stream: StreamArg, out: Out<i32>| {
        stream.get().and_then(|_| out.set(0))
    });
    calls.on_device("cuStreamGetCtx", |stream: StreamArg, out: Out<_>| out.set(stream.context()?));
    calls.on_device("cuStreamGetCtx_v2", |stream: StreamArg, out: Out<_>, green_context: Out<u64>| {
        green_context.offer(0);
        stream.context().map(|context| out.offer(context))
    });
    calls.on_device("cuStreamGetAttribute cudaStreamGetAttribute", |stream: StreamArg, id: u32, out: Out<_>| {
        out.set(stream.get()?.attributes.lock().get(&id).copied().unwrap_or_default())
    });
    calls.on_device("cuStreamSetAttribute cudaStreamSetAttribute", |stream: StreamArg, id: u32, value: In<_>| {
        stream.get()?.attributes.lock().insert(id, value.get()?);
        Ok(())
    });
    calls.on_device("cuStreamCopyAttributes cudaStreamCopyAttributes", |to: StreamArg, from: StreamArg| {
        let attributes = from.get()?.attributes.lock().clone();
        to.get().map(|to| *to.attributes.lock() = attributes)
    });
}

fn create(out: Out<Handle<Stream>>, flags: u32, priority: i32) -> Status {
    require(flags <= NON_BLOCKING)?;
    let priority = priority.clamp(PRIORITIES[0], PRIORITIES[1]);
    out.set_with(|| Ok(Handle::in_context(Stream { flags, priority, ..Stream::default() })))
}

fn add_callback(
    stream: StreamArg,
    callback: Option<extern "C" fn(u64, i32, usize)>,
    data: usize,
    flags: u32,
) -> Status {
    require(flags == 0)?;
    stream.synchronise()?;
    callback.map(|callback| callback(stream.0, 0, data)).ok_or(Code::InvalidValue)
}
