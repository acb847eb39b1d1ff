//! What finished commands leave for later ones, which saves allocations and the driver's calls.

use super::{
    node::{Node, Shared, Slot},
    work::DeviceWork,
};
use inflight_model::{Backend, Contract, Feature, Nanos};
use triomphe::UniqueArc;

/// The most that are kept of each kind.
const CAPACITY: usize = 256;

pub struct Spare<B: Backend> {
    nodes: Vec<UniqueArc<Node<B>>>,
    #[allow(clippy::vec_box, reason = "the boxes are what is saved")]
    works: Vec<Box<DeviceWork<B>>>,
    /// The driver's events without profiling and with it.
    events: [Vec<B::Event>; 2],
    records_again: bool,
}

impl<B: Backend> Spare<B> {
    pub fn new(contract: &Contract) -> Self {
        Self {
            nodes: Vec::new(),
            works: Vec::new(),
            events: Default::default(),
            records_again: contract.has(Feature::EventReuse),
        }
    }

    #[inline]
    pub fn node(&mut self, slot: Slot, submit: Option<Nanos>) -> Shared<B> {
        let Some(mut node) = self.nodes.pop() else {
            return Shared::new(Node::new(slot, submit));
        };
        node.renew(slot, submit);
        node.shareable()
    }

    #[inline]
    pub fn work(&mut self) -> Box<DeviceWork<B>> {
        self.works.pop().unwrap_or_default()
    }

    #[inline]
    pub fn event(&mut self, profiling: bool) -> Option<B::Event> {
        self.events[usize::from(profiling)].pop()
    }

    #[inline]
    pub fn keep_work(&mut self, mut work: Box<DeviceWork<B>>) {
        if self.works.len() < CAPACITY {
            work.clear();
            self.works.push(work);
        }
    }

    /// Keeps a node that nothing refers to any more. Its event is kept too, or else given back.
    #[inline]
    pub fn keep_node(&mut self, mut node: UniqueArc<Node<B>>) -> Option<B::Event> {
        let mut event = node.take_native();
        let events = &mut self.events[usize::from(node.timing.is_some())];
        if self.records_again
            && events.len() < CAPACITY
            && !node.has_error()
            && let Some(event) = event.take()
        {
            events.push(event);
        }
        if self.nodes.len() < CAPACITY {
            self.nodes.push(node);
        }
        event
    }
}
