//! The memory that a kernel can reach.

use crate::{
    device::{Device, Devices},
    mapping::Mappings,
    memory::owner,
};
use inflight_intercept::Address;
use inflight_simulator::{
    Placement, Region,
    kernel::{AddressSpace, Window},
};
use std::sync::Arc;

/// What a context's kernels may use, as it stood at a launch.
#[derive(Clone)]
pub struct View {
    pub device: Device,
    pub peers: Devices,
    pub pool_peers: Devices,
    pub mappings: Arc<Mappings>,
}

impl AddressSpace for View {
    fn window(&self, address: Address) -> Option<Window> {
        let (start, mapping) = self.mappings.find(address)?;
        Some(Window {
            start,
            size: mapping.len,
            target: mapping.target,
        })
    }

    fn forbids(&self, address: Address, region: &Region) -> Option<&'static str> {
        if let Some((_, mapping)) = self.mappings.find(address) {
            return (!mapping.access.contains(self.device))
                .then_some("its device was not given access to that mapping");
        }
        let peers = match region.placement {
            Placement::Device => self.peers,
            Placement::StreamOrdered => self.pool_peers,
            _ => return None,
        };
        let is_foreign = owner(region.start).is_some_and(|owner| !peers.contains(owner.device));
        is_foreign
            .then_some("that is another device's memory, and peer access to it is not enabled")
    }
}
