//! Dealing the files to hosts, in the way that a position had them.
//!
//! - Kept: a job keeps the shards that it began with, or its position is refused.
//! - Agreed: hosts divide some files by the numbers of their records, and salvaging shifts the numbers
//!   that follow damage. So that damage is found at the start, and goes into the shards' checksum.

use std::sync::Arc;

use super::catalog::Entry;
use super::plan::{Groups, Plan};
use super::position::Position;
use super::sequence::Place;
use super::shards::{Dealing, Shards};
use crate::pipeline::error::Error;
use crate::pipeline::input::record_file::{names_of, Opener};

pub(super) fn deal<'a>(
    files: &'a mut [Entry],
    hosts: usize,
    position: Option<&Position>,
    opener: &Opener,
) -> Result<Shards<'a>, Error> {
    let (ways, saved): (&[_], _) = match position.map(Position::checksums) {
        None => (&[Dealing::Sorted], None),
        Some(None) => (&[Dealing::AsListed], None),
        Some(Some(saved)) => (&[Dealing::Sorted, Dealing::AsListed], Some(saved.shards)),
    };
    for &dealing in ways {
        let shards = Shards::new(files, hosts, dealing);
        for place in Vec::from_iter(shards.divided().iter().map(|&(place, _)| place)) {
            files[place].find_damage(opener).map_err(|cause| Error::failed(None, cause))?;
        }
        let shards = Shards::new(files, hosts, dealing);
        let checksums = [shards.checksum(), shards.checksum_but_for_damage()];
        if saved.is_none_or(|saved| checksums.contains(&saved)) {
            return Ok(Shards::new(files, hosts, dealing));
        }
    }
    let damaged = names_of_damaged(files.iter());
    Err(Error::invalid(format!(
        "the position belongs to other shards: either the files' paths sort in another order, or \
         `salvage` no longer passes over the same damage in the files that hosts divide{}",
        damaged.map(|names| format!(", of which these have damage: {names}")).unwrap_or_default()
    )))
}

/// For a position that knew of no damage. Its earlier runs read their files as whole ones, so a host
/// that has yet to read one of those would now number its records in another way.
pub(super) fn check_earlier_runs(plan: &Arc<Plan>, place: Place) -> Result<(), Error> {
    let groups = if place.epoch > 0 { plan.groups_per_epoch() } else { place.group };
    let read = Groups::at(plan.clone(), 0, 0).take(groups).flatten();
    let divided = read.map(|visit| &plan.parts[visit.part]).filter(|part| part.stride > 1);
    names_of_damaged(divided.map(|part| &part.entry)).map_or(Ok(()), |names| {
        Err(Error::invalid(format!(
            "the position belongs to other shards: a file that hosts divide has been damaged since \
             this host read it, so they would now divide it differently: {names}"
        )))
    })
}

fn names_of_damaged<'a>(files: impl Iterator<Item = &'a Entry>) -> Option<String> {
    let paths = Vec::from_iter(files.filter(|entry| entry.is_damaged()).map(|entry| &entry.path));
    (!paths.is_empty()).then(|| names_of(paths.into_iter()))
}
