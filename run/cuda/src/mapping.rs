//! Virtual addresses: those of `cuMemAddressReserve`, and those of a graph's allocation nodes.
//!
//! The simulator never sees one. Each stands for bytes of an ordinary allocation, so two mappings
//! of the same memory race as they should.

use crate::device::{Device, Devices};
use inflight_intercept::Address;
use smallvec::{SmallVec, smallvec};
use std::{collections::BTreeMap, ops::Range};

#[derive(Clone, Copy)]
pub struct Mapping {
    pub len: usize,
    /// The start of the allocation that it stands for.
    pub target: Address,
    /// The devices whose kernels may use it.
    pub access: Devices,
}

/// A kernel keeps the copy that was current at its launch.
#[derive(Clone, Default)]
pub struct Mappings {
    /// The size of each reserved range, and the device of its allocation node if it has one.
    reserved: BTreeMap<Address, (usize, Option<Device>)>,
    mapped: BTreeMap<Address, Mapping>,
}

impl Mappings {
    /// Takes addresses that nothing else in the process will have.
    pub fn reserve(
        &mut self,
        size: usize,
        alignment: usize,
        node: Option<Device>,
    ) -> Option<Address> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let padded = size.checked_add(alignment)?;
        // SAFETY: a new mapping, which nothing can access.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), padded, libc::PROT_NONE, flags, -1, 0) };
        (start != libc::MAP_FAILED).then(|| {
            let start = Address(start.addr().next_multiple_of(alignment) as u64);
            self.reserved.insert(start, (size, node));
            start
        })
    }

    /// Ends a reservation that has no mapping. Its addresses are not used again.
    pub fn release(&mut self, start: Address, size: usize) -> bool {
        self.reserved.get(&start) == Some(&(size, None))
            && self
                .mapped
                .range(start..start.offset(size))
                .next()
                .is_none()
            && self.reserved.remove(&start).is_some()
    }

    /// The reserved range that holds `address`.
    #[inline]
    pub fn reservation(&self, address: Address) -> Option<Range<Address>> {
        let (start, (size, _)) = self.reserved.range(..=address).next_back()?;
        Some(*start..start.offset(*size)).filter(|range| range.contains(&address))
    }

    /// The device of the allocation node whose memory starts at `start`.
    pub fn node_device(&self, start: Address) -> Option<Device> {
        self.reserved.get(&start)?.1
    }

    /// The mapping that holds `address`, and where it starts.
    #[inline]
    pub fn find(&self, address: Address) -> Option<(Address, Mapping)> {
        let (start, mapping) = self.mapped.range(..=address).next_back()?;
        (address < start.offset(mapping.len)).then_some((*start, *mapping))
    }

    /// What `address` stands for, which is itself unless it is mapped.
    #[inline]
    pub fn translate(&self, address: Address) -> Address {
        self.find(address).map_or(address, |(start, mapping)| {
            mapping.target.offset((address.0 - start.0) as usize)
        })
    }

    /// What `len` bytes stand for, as runs of bytes. `None` if some are reserved and not mapped.
    pub fn pieces(&self, mut at: Address, len: usize) -> Option<SmallVec<[(Address, usize); 1]>> {
        if self.reservation(at).is_none() {
            return Some(smallvec![(at, len)]);
        }
        let (end, mut pieces) = (at.offset(len), SmallVec::new());
        while at < end {
            let (start, mapping) = self.find(at)?;
            let next = end.min(start.offset(mapping.len));
            pieces.push((self.translate(at), (next.0 - at.0) as usize));
            at = next;
        }
        Some(pieces)
    }

    /// Whether `len` bytes are reserved, and none of them is mapped.
    pub fn is_vacant(&self, start: Address, len: usize) -> bool {
        let end = start.offset(len);
        self.reservation(start)
            .is_some_and(|range| end <= range.end)
            && self.find(start).is_none()
            && self.mapped.range(start..end).next().is_none()
    }

    /// The starts of the mappings that make up exactly these bytes.
    pub fn whole(&self, start: Address, len: usize) -> Option<Vec<Address>> {
        let inside = self.mapped.range(start..start.offset(len));
        let starts = inside.clone().map(|(start, _)| *start).collect();
        let end = inside.clone().try_fold(start, |at, (start, it)| {
            (at == *start).then(|| at.offset(it.len))
        });
        (len > 0 && end == Some(start.offset(len))).then_some(starts)
    }

    /// Adds or replaces the mapping at `start`.
    pub fn map(&mut self, start: Address, mapping: Mapping) {
        self.mapped.insert(start, mapping);
    }

    pub fn unmap(&mut self, start: Address) -> Option<Mapping> {
        self.mapped.remove(&start)
    }
}
