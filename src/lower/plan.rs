//! Finds the functions that a kernel can reach, and decides which of them to inline.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Module;
use super::body::{Body, CallSyntax};
use super::builder::too_large;
use super::file::File;
use super::layout::Layout;
use super::limits::KERNEL_SIZE;
use super::link::FunctionId;
use crate::diag::Diagnostic;
use crate::ptx::{Declaration, Signature, Span, Statement};

/// The statements that inlining may add to a kernel by repeating bodies.
const INLINING_BUDGET: usize = 50_000;
/// Lowering recurses once for each level of inlining.
const INLINING_DEPTH: usize = 24;

pub(super) struct Plan {
    graph: DiGraph<Reached, ()>,
    nodes: HashMap<FunctionId, NodeIndex>,
}

pub(super) struct Reached {
    pub function: FunctionId,
    pub body: Body,
    /// The functions with a body that each call can lead to, in order.
    pub callees: HashMap<Span, Vec<FunctionId>>,
    pub inlined: bool,
    /// The same number for all the functions that can call each other.
    pub cycle: Option<usize>,
}

/// The sizes of the results and of the parameters.
type Shape = [Vec<u64>; 2];

fn shape(file: &File, signature: &Signature) -> Shape {
    // Compilers widen small scalars to four bytes in some declarations and not in others.
    let bytes = |declaration: &Declaration| Layout::of(file, declaration).map_or(0, |layout| layout.bytes.max(4));
    [&signature.results, &signature.parameters].map(|list| list.iter().map(bytes).collect())
}

impl Plan {
    pub(super) fn new(module: &Module, kernel: FunctionId) -> Result<Plan, Diagnostic> {
        let mut plan = Plan { graph: DiGraph::new(), nodes: HashMap::new() };
        let mut by_shape = None;
        let mut next = plan.reach(module, kernel);
        while let Some(caller) = plan.graph.node_weight(next) {
            let file = module.file_of(caller.function);
            let (mut callees, mut edges) = (Vec::new(), plan.graph.edge_count());
            for (span, call, prototype) in caller.body.calls(file) {
                let targets = targets(module, file, &call, prototype, &mut by_shape);
                edges += targets.len();
                if edges > KERNEL_SIZE {
                    return Err(file.diagnose(too_large(span)));
                }
                callees.push((span, targets));
            }
            for &callee in callees.iter().flat_map(|(_, targets)| targets) {
                let callee = plan.reach(module, callee);
                plan.graph.add_edge(next, callee, ());
            }
            plan.graph[next].callees = callees.into_iter().collect();
            next = NodeIndex::new(next.index() + 1);
        }
        plan.choose_inlining();
        Ok(plan)
    }

    pub(super) fn of(&self, function: FunctionId) -> &Reached {
        &self.graph[self.nodes[&function]]
    }

    fn reach(&mut self, module: &Module, function: FunctionId) -> NodeIndex {
        *self.nodes.entry(function).or_insert_with(|| {
            let body =
                Body::parse(module.file_of(function), module.functions[function].syntax.body.unwrap_or_default());
            self.graph.add_node(Reached { function, body, callees: HashMap::new(), inlined: false, cycle: None })
        })
    }

    /// Goes from callees to callers, so that small leaves have the first claim on the budget.
    fn choose_inlining(&mut self) {
        let graph = &mut self.graph;
        let mut budget = INLINING_BUDGET;
        // The size and the depth that each function adds to a caller.
        let mut cost = vec![(0, 0); graph.node_count()];
        for (number, component) in kosaraju_scc(&*graph).into_iter().enumerate() {
            let node = component[0];
            if component.len() > 1 || graph.contains_edge(node, node) {
                component.iter().for_each(|&member| graph[member].cycle = Some(number));
                continue;
            }
            let callees = graph.neighbors(node).map(|callee| cost[callee.index()]);
            let own = (graph[node].body.statements.len() + 1, 1);
            let (size, depth) = callees.fold(own, |total, callee| (total.0 + callee.0, total.1.max(callee.1 + 1)));
            let growth = size.saturating_mul(graph.neighbors_directed(node, petgraph::Incoming).skip(1).count());
            if growth <= budget && depth <= INLINING_DEPTH {
                budget -= growth;
                cost[node.index()] = (size, depth);
                graph[node].inlined = true;
            }
        }
    }
}

fn targets(
    module: &Module,
    file: &File,
    call: &CallSyntax,
    prototype: Option<&Statement>,
    by_shape: &mut Option<HashMap<Shape, Vec<FunctionId>>>,
) -> Vec<FunctionId> {
    let named = |name: Option<Span>| module.device_function(file.symbol(name?)?);
    let mut targets: Vec<_> = match (call.prototype, prototype) {
        (None, _) => named(call.callee.name()).into_iter().collect(),
        (_, Some(Statement::Targets { targets, .. })) => {
            targets.iter().filter_map(|target| named(target.name())).collect()
        }
        (_, Some(Statement::Prototype { signature, .. })) => {
            let by_shape = by_shape.get_or_insert_with(|| address_taken_by_shape(module));
            by_shape.get(&shape(file, signature)).cloned().unwrap_or_default()
        }
        // The last operand may also be an array that lists the targets.
        (Some(table), _) => {
            let mut listed = Vec::new();
            if let Some(super::link::Symbol::Variable(index)) = file.symbol(table) {
                let definition = &module.definitions[index];
                let mut note = |name| listed.extend(module.files[definition.file].symbol(name));
                definition.declaration.initialiser.iter().for_each(|initialiser| initialiser.visit_names(&mut note));
            }
            listed.into_iter().filter_map(|symbol| module.device_function(symbol)).collect()
        }
    };
    targets.sort_unstable();
    targets.dedup();
    targets
}

fn address_taken_by_shape(module: &Module) -> HashMap<Shape, Vec<FunctionId>> {
    let mut by_shape = HashMap::<_, Vec<_>>::new();
    for &function in module.address_taken() {
        let signature = &module.functions[function].syntax.signature;
        by_shape.entry(shape(module.file_of(function), signature)).or_default().push(function);
    }
    by_shape
}
