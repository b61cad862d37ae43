//! What the checker works out about a kernel before it runs.

mod rejoins;
mod targets;

pub(super) use rejoins::Rejoins;
pub(super) use targets::Targets;

use std::collections::HashSet;
use std::sync::Arc;

use super::shadow::{Conduct, Role, Strength};
use crate::analysis::ControlFlow;
use crate::ir::{
    Access, Address, AtomicKind, Barrier, Fence, Instruction, Operand, Order, Program, Reg, Scope, Shape, SiteId,
    Space, Terminator,
};
use crate::ops::WarpPrimitive;

pub(super) struct Plan {
    pub program: Arc<Program>,
    pub targets: Targets,
    pub rejoins: Rejoins,
    /// Threads can order their accesses through flags in memory.
    pub has_releases: bool,
    /// Threads can synchronise with only some of their warp, block or grid.
    pub has_partial_order: bool,
    /// The verdict depends on the order in which blocks really access global memory.
    pub needs_one_sm: bool,
    /// No loop waits for another thread, so volatile accesses carry data and are no flags.
    never_polls: bool,
    sites: Vec<SiteFacts>,
}

#[derive(Clone, Copy, Default)]
struct SiteFacts {
    /// Some instruction uses what it loads.
    is_used: bool,
    /// A plain load of the first guess for a compare-and-swap, which makes a stale value harmless.
    guesses: bool,
    is_volatile: bool,
    awaits_copies: bool,
}

impl Plan {
    pub(super) fn new(program: &Arc<Program>) -> Plan {
        let control = ControlFlow::of(program);
        let has_releases = program.instructions().any(|instruction| releases(&instruction.shape));
        let mut plan = Plan {
            program: program.clone(),
            targets: Targets::of(program),
            rejoins: Rejoins::of(program, &control),
            has_releases,
            has_partial_order: has_releases || program.blocks.iter().any(|block| orders_only_some(&block.terminator)),
            needs_one_sm: false,
            never_polls: !control.polls(),
            sites: site_facts(program),
        };
        plan.needs_one_sm = program.instructions().any(|instruction| {
            let global = instruction.shape.access().filter(|it| matches!(it.space, Space::Global | Space::Generic));
            global.is_some_and(|access| plan.conduct(instruction, access).observes)
        });
        plan
    }

    #[inline]
    pub(super) fn conduct(&self, instruction: &Instruction, access: &Access) -> Conduct {
        let facts = self.sites[instruction.site.index()];
        let (reads, writes, observes) = match instruction.shape {
            Shape::Load { .. } => (true, false, access.order.is_strong()),
            Shape::Atomic { kind, .. } => (kind != AtomicKind::Exchange, true, facts.is_used),
            _ => (false, true, false),
        };
        let strength = match access.scope {
            _ if !access.order.is_strong() && !facts.guesses => Strength::Weak,
            Scope::Block if access.space != Space::Shared => Strength::Block,
            _ => Strength::Device,
        };
        let is_volatile_data = facts.is_volatile && self.never_polls;
        let is_async = access.order == Order::Async;
        Conduct { role: Role { writes, strength }, reads, observes, is_volatile_data, is_async }
    }

    pub(super) fn is_used(&self, site: SiteId) -> bool {
        self.sites[site.index()].is_used
    }

    pub(super) fn awaits_copies(&self, site: SiteId) -> bool {
        self.sites[site.index()].awaits_copies
    }

    pub(super) fn is_volatile(&self, site: SiteId) -> bool {
        self.sites[site.index()].is_volatile
    }
}

fn releases(shape: &Shape) -> bool {
    matches!(shape, Shape::Fence(Fence::Memory(_)))
        || shape.access().is_some_and(|access| matches!(access.order, Order::Release | Order::AcquireRelease))
}

fn orders_only_some(terminator: &Terminator) -> bool {
    match terminator {
        Terminator::Barrier(Barrier { threads, .. }) => threads.is_some(),
        Terminator::Collective(collective) => {
            collective.op.primitive() == Some(WarpPrimitive::Sync)
                && !matches!(collective.members, Some(Operand::Constant(_, 0xffff_ffff)))
        }
        _ => false,
    }
}

fn site_facts(program: &Program) -> Vec<SiteFacts> {
    let operands = program.instructions().flat_map(|instruction| instruction.shape.operands());
    let operands = operands.chain(program.blocks.iter().flat_map(|block| block.terminator.operands()));
    let used: HashSet<Reg> = operands.filter_map(Operand::reg).collect();
    let place = |&Access { address: Address { base, offset, .. }, .. }: &Access| (base, offset);
    let swapped = program.instructions().filter_map(|instruction| match &instruction.shape {
        Shape::Atomic { access, kind: AtomicKind::CompareExchange, .. } => Some(place(access)),
        _ => None,
    });
    let swapped: HashSet<_> = swapped.collect();

    let mut sites = vec![SiteFacts::default(); program.sites.len()];
    for Instruction { site, shape } in program.instructions() {
        let facts = &mut sites[site.index()];
        facts.awaits_copies |= matches!(shape, Shape::Fence(Fence::AsyncArrive));
        let Some(access) = shape.access() else { continue };
        facts.is_used |= shape.results().iter().any(|result| used.contains(result));
        facts.guesses |= matches!(shape, Shape::Load { .. }) && swapped.contains(&place(access));
        facts.is_volatile |= access.order == Order::Volatile;
    }
    sites
}
