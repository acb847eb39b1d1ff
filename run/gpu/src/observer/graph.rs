//! The program's graphs, as the driver describes them.

use super::measurement::Launch;
use crate::{
    device::{self, driver, output},
    program::layout::{KernelCall, MemoryOperation, ValueOperation, node},
    trace::{Caller, Form, Handle, RawStream, Work},
};
use inflight_intercept::Site;
use inflight_model::ThreadId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{collections::BTreeSet, ptr};

#[derive(Clone)]
pub enum Action {
    Kernel(Launch),
    Work(Work),
    HostFunction,
    Value(ValueOperation),
}

#[derive(Clone)]
pub struct GraphNode {
    pub after: Vec<usize>,
    pub action: Action,
    /// The call that added or captured it, if that was seen.
    pub site: Option<Site>,
    pub is_enabled: bool,
    /// How the driver and the device know a kernel node.
    pub grid_id: Option<u64>,
}

/// A graph with its child graphs. Each node comes after those that it depends on.
#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: Vec<GraphNode>,
    positions: FxHashMap<Handle, usize>,
    /// Those of the nodes of the graph that it was last updated from.
    updated_positions: FxHashMap<Handle, usize>,
    /// Whether it has, or was changed by, something that is not followed.
    pub is_opaque: bool,
    pub programmatic_edges: usize,
}

fn nodes_of(graph: Handle) -> device::Result<Vec<Handle>> {
    // SAFETY: the first call only counts, and the second has room for that many.
    unsafe {
        let mut count = output(|it| driver::graph_nodes(graph, ptr::null_mut(), it))?;
        let mut nodes = vec![Handle::default(); count];
        if count > 0 {
            driver::graph_nodes(graph, nodes.as_mut_ptr(), &mut count)?;
        }
        Ok(nodes)
    }
}

/// Each with its `CUgraphEdgeData`, which is zero for an ordinary edge.
fn edges_of(graph: Handle) -> device::Result<Vec<((Handle, Handle), u64)>> {
    let none = ptr::null_mut();
    // SAFETY: the first call only counts, and the second has room for that many.
    unsafe {
        let mut count = output(|it| driver::graph_edges(graph, none, none, none.cast(), it))?;
        let [mut from, mut to] = [(); 2].map(|()| vec![Handle::default(); count]);
        let mut kinds = vec![0; count];
        if count > 0 {
            let (from, to, kinds) = (from.as_mut_ptr(), to.as_mut_ptr(), kinds.as_mut_ptr());
            driver::graph_edges(graph, from, to, kinds, &mut count)?;
        }
        Ok(from.into_iter().zip(to).zip(kinds).collect())
    }
}

type ReadLaunch<'a> = dyn FnMut(&KernelCall) -> device::Result<Launch> + 'a;

impl Graph {
    pub fn read(graph: Handle, read_launch: &mut ReadLaunch) -> Self {
        let mut read = Self::default();
        read.is_opaque |= read.append(graph, &[], read_launch).is_err();
        read
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.nodes.iter().filter_map(|node| match &node.action {
            Action::Kernel(launch) if node.is_enabled => Some(launch),
            _ => None,
        })
    }

    pub fn node(&mut self, handle: Handle) -> Option<&mut GraphNode> {
        let at = self
            .updated_positions
            .get(&handle)
            .or(self.positions.get(&handle))?;
        self.nodes.get_mut(*at)
    }

    fn push(&mut self, after: Vec<usize>, action: Action) -> usize {
        self.nodes.push(GraphNode {
            after,
            action,
            site: None,
            is_enabled: true,
            grid_id: None,
        });
        self.nodes.len() - 1
    }

    /// Adds the nodes of `graph` after `first`, and gives the positions of all of them.
    fn append(
        &mut self,
        graph: Handle,
        first: &[usize],
        read: &mut ReadLaunch,
    ) -> device::Result<Vec<usize>> {
        let handles = nodes_of(graph)?;
        let index: FxHashMap<_, _> = handles.iter().copied().zip(0_usize..).collect();
        let (mut later, mut blockers) = (vec![Vec::new(); handles.len()], vec![0; handles.len()]);
        for ((from, to), kind) in edges_of(graph)? {
            if let (Some(&from), Some(&to)) = (index.get(&from), index.get(&to)) {
                later[from].push(to);
                blockers[to] += 1;
                self.programmatic_edges += usize::from(kind != 0);
            }
        }
        // Kahn's algorithm. It keeps the order of creation where it can, so equal graphs read alike.
        let mut ready: BTreeSet<usize> =
            (0..handles.len()).filter(|&at| blockers[at] == 0).collect();
        let (mut after, mut all) = (vec![Vec::new(); handles.len()], Vec::new());
        while let Some(at) = ready.pop_first() {
            let mut own = std::mem::take(&mut after[at]);
            if own.is_empty() {
                own.extend(first);
            }
            let position = self.append_node(handles[at], own, read)?;
            self.positions.insert(handles[at], position);
            all.push(position);
            for &next in &later[at] {
                after[next].push(position);
                blockers[next] -= 1;
                ready.extend((blockers[next] == 0).then_some(next));
            }
        }
        Ok(all)
    }

    /// Gives the position that the node's dependents follow.
    fn append_node(
        &mut self,
        of: Handle,
        mut after: Vec<usize>,
        read: &mut ReadLaunch,
    ) -> device::Result<usize> {
        let work = match output(|it| driver::node_type(of, it))? {
            node::KERNEL => {
                let launch = read(&output(|it| driver::kernel_node(of, it))?)?;
                return Ok(self.push(after, Action::Kernel(launch)));
            }
            node::HOST => return Ok(self.push(after, Action::HostFunction)),
            node::COPY => output(|it| driver::copy_node(of, it))?.work(Form::Async),
            node::MEMSET => output(|it| driver::memset_node(of, it))?.work(Form::Async),
            node::WAIT_EVENT => Work::WaitEvent(output(|it| driver::awaited_event(of, it))?),
            node::RECORD_EVENT => Work::Record(output(|it| driver::recorded_event(of, it))?),
            node::FREE => Work::Free(output(|it| driver::free_node(of, it))?),
            node::ALLOCATE => {
                let node = output(|it| driver::allocation_node(of, it))?;
                Work::Allocate(node.start..node.start + node.size)
            }
            node::GRAPH => {
                let children =
                    self.append(output(|it| driver::child_graph(of, it))?, &after, read)?;
                after.extend(children);
                Work::Marker
            }
            node::MEMORY_OPERATIONS => {
                let node = output(|it| driver::operations_node(of, it))?;
                for operation in MemoryOperation::read_all(node.first, node.count) {
                    after = vec![self.push(after, Action::Value(operation))];
                }
                Work::Marker
            }
            kind => {
                self.is_opaque |= kind != node::EMPTY;
                Work::Marker
            }
        };
        Ok(self.push(after, Action::Work(work)))
    }

    /// Takes over the parameters of a graph with the same shape.
    pub fn update(&mut self, new: Self) {
        let old = self.nodes.iter().map(|node| &node.after);
        self.is_opaque |= new.is_opaque || !old.eq(new.nodes.iter().map(|node| &node.after));
        if !self.is_opaque {
            for (node, new) in self.nodes.iter_mut().zip(new.nodes) {
                (node.action, node.site) = (new.action, new.site);
            }
            self.updated_positions = new.positions;
        }
    }
}

#[derive(Default)]
pub struct Graphs {
    /// The streams on which a capture was begun.
    captures: FxHashSet<(RawStream, ThreadId)>,
    /// The events that were last recorded in a capture.
    captured_events: FxHashSet<Handle>,
    sites: FxHashMap<Handle, Site>,
    executables: FxHashMap<Handle, Graph>,
}

impl Graphs {
    fn capture(by: Caller, stream: RawStream) -> (RawStream, ThreadId) {
        (
            stream,
            if stream.0 == 2 {
                by.thread
            } else {
                ThreadId::MAIN
            },
        )
    }

    pub fn begin_capture(&mut self, by: Caller, stream: RawStream) {
        self.captures.insert(Self::capture(by, stream));
    }

    /// Asks the driver whether a capture is still going on.
    pub fn review_capture(&mut self, by: Caller, stream: RawStream) {
        if driver::capture_of(stream).is_none() {
            self.captures.remove(&Self::capture(by, stream));
        }
    }

    pub fn is_capturing(&self) -> bool {
        !self.captures.is_empty()
    }

    pub fn set_captured(&mut self, event: Handle, is_captured: bool) {
        if is_captured {
            self.captured_events.insert(event);
        } else if !self.captured_events.is_empty() {
            self.captured_events.remove(&event);
        }
    }

    pub fn is_captured(&self, event: Handle) -> bool {
        self.captured_events.contains(&event)
    }

    pub fn name_node(&mut self, node: Handle, site: Site) {
        self.sites.insert(node, site);
    }

    pub fn add_sites(&self, graph: &mut Graph) {
        for (handle, &at) in &graph.positions {
            graph.nodes[at].site = self.sites.get(handle).cloned();
        }
    }

    pub fn destroy(&mut self, graph: Handle) {
        for node in nodes_of(graph).unwrap_or_default() {
            self.sites.remove(&node);
        }
    }

    pub fn executable(&mut self, handle: Handle) -> Option<&mut Graph> {
        self.executables.get_mut(&handle)
    }

    pub fn insert(&mut self, handle: Handle, graph: Graph) {
        self.executables.insert(handle, graph);
    }

    pub fn remove(&mut self, handle: Handle) -> Option<Graph> {
        self.executables.remove(&handle)
    }
}
