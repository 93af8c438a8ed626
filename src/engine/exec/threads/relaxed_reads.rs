//! A thread's reads of shared atomics that did not acquire, since its latest fence.

use crate::engine::exec::ids::ObjectId;
use crate::site::Site;

/// The latest, and the latest of any other atomic. No write is to both of those atomics.
#[derive(Default)]
pub(in crate::engine::exec) struct RelaxedReads([Option<(ObjectId, Site)>; 2]);

impl RelaxedReads {
    #[inline]
    pub fn add(&mut self, atomic: ObjectId, site: Site) {
        let earlier = self.0[0].replace((atomic, site));
        self.0[1] = earlier.filter(|&(other, _)| other != atomic).or(self.0[1]);
    }

    #[inline]
    pub fn of_other_than(&self, atomic: ObjectId) -> Option<Site> {
        self.0.iter().flatten().find(|&&(other, _)| other != atomic).map(|&(_, site)| site)
    }

    pub fn clear(&mut self) {
        self.0 = [None; 2];
    }
}
