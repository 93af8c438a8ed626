//! Something that must be freed before its schedule ends. It takes no steps.

use crate::engine::exec::context::Context;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::site::Site;

#[derive(Default)]
pub struct Allocation;

impl Primitive for Allocation {
    const KIND: ObjectKind = ObjectKind::Allocation;
}

impl Machine for Allocation {}

/// No value that is known by its address is at the complement of one.
fn key(address: usize) -> usize {
    !address
}

impl Context {
    pub fn allocate(&self, allocation: Ref<Allocation>) {
        self.execution().expect_freed(allocation.into());
    }

    pub fn free(&self, allocation: Ref<Allocation>) {
        self.execution().mark_freed(allocation.into());
    }

    pub fn allocate_at(&self, address: usize, site: Site) {
        let allocation = self.execution().object_at(key(address), ObjectKind::Allocation, site);
        self.allocate(allocation);
    }

    /// Returns whether there was an allocation at `address`.
    pub fn free_at(&self, address: usize) -> bool {
        let mut execution = self.execution();
        let allocation = execution.forget_address(key(address));
        allocation.inspect(|&allocation| execution.mark_freed(allocation)).is_some()
    }
}
