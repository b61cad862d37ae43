//! Opaque handles. They are looked up and never followed, so a stale or wrong one is an error and not a crash.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;

use super::{Code, Status};
use crate::cuda::api::Context;

/// Above the host's addresses, which the runtime API uses as the handles of kernels and variables.
static NEXT: AtomicU64 = AtomicU64::new(1 << 48);
static OBJECTS: RwLock<BTreeMap<u64, Entry>> = RwLock::new(BTreeMap::new());

struct Entry {
    object: Arc<dyn Any + Send + Sync>,
    owner: Handle<Context>,
}

/// Something that programs hold by a [`Handle`].
pub(crate) trait Object: Any + Send + Sync {
    /// The error for a handle that leads to no such thing.
    const MISSING: Code = Code::InvalidResourceHandle;
}

#[repr(transparent)]
pub(crate) struct Handle<T>(pub u64, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub(crate) const NULL: Self = Self::from_number(0);

    pub(crate) const fn from_number(number: u64) -> Self {
        Handle(number, PhantomData)
    }

    /// A handle that has never been used, and leads nowhere yet.
    pub(crate) fn fresh() -> Self {
        Self::from_number(NEXT.fetch_add(16, Relaxed))
    }

    pub(crate) fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl<T: Object> Handle<T> {
    /// The handle of an object that lasts until it is destroyed.
    pub(crate) fn new(object: T) -> Self {
        Self::fresh().bind(object, Handle::NULL)
    }

    /// The handle of an object that also ends with the current context.
    pub(crate) fn in_context(object: T) -> Self {
        Self::fresh().bind(object, Context::current_handle())
    }

    /// Makes this handle lead to `object`, until it or `owner` is destroyed.
    pub(crate) fn bind(self, object: T, owner: Handle<Context>) -> Self {
        // Dropping an object can destroy others, so it never happens under the lock.
        let _replaced = OBJECTS.write().insert(self.0, Entry { object: Arc::new(object), owner });
        self
    }

    pub(crate) fn get(self) -> Status<Arc<T>> {
        let object = OBJECTS.read().get(&self.0).map(|entry| entry.object.clone());
        object.and_then(|object| object.downcast().ok()).ok_or(T::MISSING)
    }

    /// The context that the object ends with, or null.
    pub(crate) fn owner(self) -> Status<Handle<Context>> {
        self.get()?;
        OBJECTS.read().get(&self.0).map(|entry| entry.owner).ok_or(T::MISSING)
    }

    pub(crate) fn destroy(self) -> Status {
        let _alive_until_unlocked = self.get()?;
        OBJECTS.write().remove(&self.0).map(drop).ok_or(T::MISSING)
    }
}

pub(crate) fn destroy_owned_by(context: Handle<Context>) {
    let _dropped_after_unlocking: Vec<_> = OBJECTS.write().extract_if(.., |_, entry| entry.owner == context).collect();
}

// Deriving these would ask the same of `T`.
impl<T> Copy for Handle<T> {}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
