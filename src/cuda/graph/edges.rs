//! Reading and changing the shape of a graph. CUDA 12.3 gave edges data, which here is always that of a plain edge.

use super::{Graph, Node};
use crate::cuda::abi::{Calls, Code, Handle, In, Out, Status, require};

/// `CUgraphEdgeData`. Zero is a full dependency, which is at least as strict as any other kind.
type EdgeData = u64;
type Nodes = Out<Handle<Node>>;

/// Fills as much of an array as the program has room for, and says how much. With no array, gives the full count.
fn give_nodes(nodes: &[Handle<Node>], out: Nodes, data: Out<EdgeData>, count: Out<usize>) -> Status {
    if out.is_null() {
        return count.set(nodes.len());
    }
    let room = count.get()?;
    out.set_all(nodes.iter().copied().chain(std::iter::repeat(Handle::NULL)).take(room))?;
    if !data.is_null() {
        data.set_all(std::iter::repeat_n(0, room))?;
    }
    count.set(room.min(nodes.len()))
}

fn give_edges(graph: Handle<Graph>, from: Nodes, to: Nodes, data: Out<EdgeData>, count: Out<usize>) -> Status {
    let (starts, ends): (Vec<_>, Vec<_>) = graph.get()?.edges()?.into_iter().map(<(_, _)>::from).unzip();
    require(from.is_null() == to.is_null())?;
    give_nodes(&starts, from, data, count).and_then(|()| give_nodes(&ends, to, data, count))
}

fn give_dependencies(node: Handle<Node>, out: Nodes, data: Out<EdgeData>, count: Out<usize>) -> Status {
    give_nodes(&node.get()?.contents.lock().dependencies, out, data, count)
}

fn give_dependents(node: Handle<Node>, out: Nodes, data: Out<EdgeData>, count: Out<usize>) -> Status {
    let edges = node.get()?.graph.get()?.edges()?.into_iter();
    give_nodes(&edges.filter(|&[from, _]| from == node).map(|[_, to]| to).collect::<Vec<_>>(), out, data, count)
}

/// Adds edges that must be absent, or removes edges that must be there.
fn change<const ADD: bool>(graph: Handle<Graph>, from: In<Handle<Node>>, to: In<Handle<Node>>, count: usize) -> Status {
    let graph = graph.get()?;
    for (&from, &to) in from.slice(count)?.iter().zip(to.slice(count)?) {
        graph.own(from).and(require(from != to))?;
        let to = graph.own(to)?;
        let dependencies = &mut to.contents.lock().dependencies;
        match dependencies.iter().position(|&node| node == from) {
            None if ADD => dependencies.push(from),
            Some(index) if !ADD => _ = dependencies.remove(index),
            _ => return Err(Code::InvalidValue),
        }
    }
    Ok(())
}

pub(super) fn register(calls: &mut Calls) {
    calls.on_device("cuGraphGetNodes cudaGraphGetNodes", |graph: Handle<Graph>, out, count| {
        give_nodes(&graph.get()?.nodes(), out, Out::NULL, count)
    });
    calls.on_device("cuGraphGetRootNodes cudaGraphGetRootNodes", |graph: Handle<Graph>, out, count| {
        let mut roots = graph.get()?.nodes();
        roots.retain(|node| node.get().is_ok_and(|node| node.contents.lock().dependencies.is_empty()));
        give_nodes(&roots, out, Out::NULL, count)
    });

    calls.on_device("cuGraphGetEdges_v2 cudaGraphGetEdges cudaGraphGetEdges_v2", give_edges);
    calls.on_device("cuGraphGetEdges cudaGraphGetEdges@12", |graph, from, to, count| {
        give_edges(graph, from, to, Out::NULL, count)
    });
    calls.on_device(
        "cuGraphNodeGetDependencies_v2 cudaGraphNodeGetDependencies cudaGraphNodeGetDependencies_v2",
        give_dependencies,
    );
    calls.on_device("cuGraphNodeGetDependencies cudaGraphNodeGetDependencies@12", |node, out, count| {
        give_dependencies(node, out, Out::NULL, count)
    });
    calls.on_device(
        "cuGraphNodeGetDependentNodes_v2 cudaGraphNodeGetDependentNodes cudaGraphNodeGetDependentNodes_v2",
        give_dependents,
    );
    calls.on_device("cuGraphNodeGetDependentNodes cudaGraphNodeGetDependentNodes@12", |node, out, count| {
        give_dependents(node, out, Out::NULL, count)
    });

    calls.on_device("cuGraphAddDependencies cudaGraphAddDependencies@12", change::<true>);
    calls.on_device(
        "cuGraphAddDependencies_v2 cudaGraphAddDependencies cudaGraphAddDependencies_v2",
        |graph, from, to, _: In<EdgeData>, count| change::<true>(graph, from, to, count),
    );
    calls.on_device("cuGraphRemoveDependencies cudaGraphRemoveDependencies@12", change::<false>);
    calls.on_device(
        "cuGraphRemoveDependencies_v2 cudaGraphRemoveDependencies cudaGraphRemoveDependencies_v2",
        |graph, from, to, _: In<EdgeData>, count| change::<false>(graph, from, to, count),
    );
}
