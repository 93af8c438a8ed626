//! Which records each host gets. No I/O, locks or threads.
//!
//! - Disjoint: shards depend only on the files and on the order in which they are dealt, so hosts
//!   may differ in all else.
//! - Frozen: this is part of the stored position's meaning.

use super::catalog::Entry;

/// This host's records of one file: the one numbered `first`, and every `stride`th after it.
pub(super) struct Part {
    pub entry: Entry,
    pub first: u64,
    pub stride: u64,
    /// How many there are, if they were counted.
    pub count: Option<u64>,
}

/// The order in which files are dealt to hosts.
#[derive(Clone, Copy)]
pub(super) enum Dealing {
    /// By path, so that hosts agree however they list them.
    Sorted,
    /// As a position of version 1 had them.
    AsListed,
}

pub(super) struct Shards<'a> {
    /// As they are dealt, each with its place in the list.
    files: Vec<(usize, &'a Entry)>,
    hosts: usize,
}

impl<'a> Shards<'a> {
    pub fn new(files: &'a [Entry], hosts: usize, dealing: Dealing) -> Self {
        let mut files = Vec::from_iter(files.iter().enumerate());
        if matches!(dealing, Dealing::Sorted) && hosts > 1 {
            files.sort_by_key(|(_, entry)| &entry.path);
        }
        Self { files, hosts }
    }

    /// The files that hosts divide by the numbers of their records, each with its place in the list.
    pub fn divided(&self) -> &[(usize, &'a Entry)] {
        let is_counted = self.files.iter().all(|(_, entry)| entry.records.is_some());
        &self.files[if is_counted { 0 } else { self.whole_files() }..]
    }

    fn whole_files(&self) -> usize {
        self.files.len() - self.files.len() % self.hosts
    }

    /// Hosts with the same one get each record once between them.
    pub fn checksum(&self) -> u32 {
        let files = self.divided().iter().enumerate();
        let damage = files.filter_map(|(file, (_, entry))| Some((file, entry.damage.as_ref()?)));
        damage.fold(self.checksum_but_for_damage(), |all, (file, own)| own.add_to(all, file))
    }

    pub fn checksum_but_for_damage(&self) -> u32 {
        let files = self.files.iter().flat_map(|(_, entry)| {
            [u64::from(entry.checksum), entry.records.map_or(0, |count| count + 1)]
        });
        let numbers = files.chain([self.hosts as u64]);
        numbers.fold(0, |checksum, number| crc32c::crc32c_append(checksum, &number.to_le_bytes()))
    }

    /// One host's parts, in the order in which their files were listed.
    pub fn parts(&self, host: usize) -> Vec<Part> {
        let counts: Option<Vec<u64>> = self.files.iter().map(|(_, entry)| entry.records).collect();
        let shares =
            counts.map_or_else(|| self.by_files(host), |counts| self.by_records(host, &counts));
        let mut parts =
            Vec::from_iter(self.files.iter().zip(shares).filter_map(|(&(place, entry), share)| {
                let (first, stride, count) = share?;
                Some((place, Part { entry: entry.clone(), first, stride, count }))
            }));
        parts.sort_by_key(|(place, _)| *place);
        parts.into_iter().map(|(_, part)| part).collect()
    }

    /// Hosts get equal numbers of whole files, and share the rest record by record.
    fn by_files(&self, host: usize) -> Vec<Option<Share>> {
        let (hosts, whole) = (self.hosts, self.whole_files());
        let share = |index: usize| match index.checked_sub(whole) {
            None => (index % hosts == host).then_some((0, 1, None)),
            // Each begins at another host, so that the odd records are spread.
            Some(shared) => {
                let first = host.checked_sub(shared).unwrap_or_else(|| hosts - (shared - host));
                Some((first as u64, hosts as u64, None))
            }
        };
        (0..self.files.len()).map(share).collect()
    }

    /// Hosts get equal stretches of all the records. Those that are left over go to none.
    fn by_records(&self, host: usize, counts: &[u64]) -> Vec<Option<Share>> {
        let each = counts.iter().sum::<u64>() / self.hosts as u64;
        let (own, mut next) = (each * host as u64..each * (host as u64 + 1), 0);
        let share = |&count: &u64| {
            let start = next;
            next += count;
            let (from, to) = (own.start.max(start), own.end.min(next));
            (from < to).then(|| (from - start, 1, Some(to - from)))
        };
        counts.iter().map(share).collect()
    }
}

/// A part's first record, stride and count.
type Share = (u64, u64, Option<u64>);
