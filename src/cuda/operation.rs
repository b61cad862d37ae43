//! The work that a stream or a graph can hold.

use std::sync::Arc;

use super::abi::{Address, Handle, Status, require};
use super::api::{Context, Event, Fill, KernelLaunch, Transfer, pool};
use super::graph::{Child, Conditional};
use super::process::flush_output;
use crate::runtime::Allocation;

#[derive(Clone)]
pub(super) enum Operation {
    Launch(KernelLaunch),
    Copy(Transfer),
    Fill(Fill),
    Host(extern "C" fn(usize), usize),
    /// A graph's own copy of another.
    Child(Arc<Child>),
    Conditional(Arc<Conditional>),
    Empty,
    Wait(Handle<Event>),
    Record(Handle<Event>),
    /// Maps memory that keeps its address from one launch of a graph to the next.
    Allocate(Arc<Allocation>),
    Free(Address),
}

impl Operation {
    /// Does the work. A kernel's fault is left in the context, for the next call to report.
    pub(super) fn run(&self) -> Status {
        match self {
            Operation::Launch(launch) => launch.run(),
            Operation::Copy(transfer) => transfer.run(),
            Operation::Fill(fill) => fill.run(),
            Operation::Host(function, argument) => {
                flush_output();
                function(*argument);
                Ok(())
            }
            Operation::Child(child) => child.run(),
            Operation::Conditional(node) => node.run(),
            Operation::Empty => Ok(()),
            Operation::Wait(event) => event.get().map(drop),
            Operation::Record(event) => event.get().map(|event| event.record_now()),
            Operation::Allocate(allocation) => pool::map_graph_memory(allocation),
            Operation::Free(address) => pool::free_in_order(*address),
        }
    }

    /// Runs each in turn, up to the first kernel that faults.
    pub(super) fn run_all<'a>(operations: impl Iterator<Item = &'a Operation>) -> Status {
        let context = Context::current()?;
        operations.take_while(|_| context.health().is_ok()).try_for_each(Operation::run)
    }

    /// Gives a node other parameters. A kernel's attributes are not among those, and stay.
    pub(super) fn change_to(&mut self, new: Operation) -> Status {
        require(self.node_type() == new.node_type())?;
        *self = match (&*self, new) {
            (Operation::Launch(old), Operation::Launch(new)) => Operation::Launch(new.with_attributes_of(old)?),
            (_, new) => new,
        };
        Ok(())
    }

    /// The `CUgraphNodeType` of a node that holds this.
    pub(super) fn node_type(&self) -> u32 {
        match self {
            Operation::Launch(_) => 0,
            Operation::Copy(_) => 1,
            Operation::Fill(_) => 2,
            Operation::Host(..) => 3,
            Operation::Child(_) => 4,
            Operation::Empty => 5,
            Operation::Wait(_) => 6,
            Operation::Record(_) => 7,
            Operation::Allocate(_) => 10,
            Operation::Free(_) => 11,
            Operation::Conditional(_) => 13,
        }
    }
}
