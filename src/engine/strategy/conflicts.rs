//! Which objects threads have been seen to conflict on. An order matters only at steps on those, so a
//! sample that decides nowhere else has far fewer ways to miss a bug.
//!
//! Objects are numbered differently in each schedule. So a thread knows one by where it first used it, and
//! by how many others it had first used there. That can be wrong both ways, which only wastes a sample.

use smallvec::SmallVec;

use super::priorities::hash_of;
use crate::engine::exec::{mix, Execution, Map, ThreadId, Transition};
use crate::engine::wire::wire;

const WORDS: usize = 64;

/// A thread's name for an object.
type Key = u16;

#[derive(Clone, Copy)]
struct Keys([u64; WORDS]);

#[derive(Default)]
struct Object {
    users: SmallVec<[(ThreadId, Key); 2]>,
    is_written: bool,
}

pub(super) struct Conflicts {
    /// Of all the schedules so far.
    known: Keys,
    objects: Vec<Object>,
    /// By a hash of the thread and the line.
    objects_used: Map<u64, u64>,
}

wire!(plain Keys);
wire!(struct Conflicts { known; default objects, objects_used });

impl Keys {
    fn contains(&self, key: Key) -> bool {
        self.0[usize::from(key) / 64] >> (key % 64) & 1 == 1
    }

    fn insert(&mut self, key: Key) {
        self.0[usize::from(key) / 64] |= 1 << (key % 64);
    }
}

impl Object {
    fn key_for(&self, thread: ThreadId) -> Option<Key> {
        self.users.iter().find(|(user, _)| *user == thread).map(|(_, key)| *key)
    }
}

fn place_of(execution: &Execution, thread: ThreadId) -> u64 {
    mix(execution.key(thread), execution.next_op(thread).map_or(0, |op| hash_of(op.site)))
}

impl Conflicts {
    pub fn new() -> Self {
        Self { known: Keys([0; WORDS]), objects: Vec::new(), objects_used: Map::default() }
    }

    pub fn begin_schedule(&mut self) {
        self.objects.clear();
        self.objects_used.clear();
    }

    /// For the thread's next step, which uses the object for the first time.
    fn new_key(&self, execution: &Execution, thread: ThreadId) -> Key {
        let place = place_of(execution, thread);
        (mix(place, self.objects_used.get(&place).copied().unwrap_or(0)) >> 40) as Key
            % (WORDS as Key * 64)
    }

    /// Whether the step is on an object that another thread has used, or did in an earlier schedule.
    pub fn may_conflict(&self, execution: &Execution, option: Transition) -> bool {
        let accesses = execution.footprint_of(option).map_or(&[][..], |own| own.accesses());
        accesses.iter().any(|access| {
            let object = self.objects.get(access.object.index());
            match object.and_then(|object| object.key_for(option.thread)) {
                Some(key) => self.known.contains(key),
                None => {
                    object.is_some_and(|object| {
                        !object.users.is_empty() && (object.is_written || access.writes)
                    }) || self.known.contains(self.new_key(execution, option.thread))
                }
            }
        })
    }

    /// Precedes a step.
    pub fn learn(&mut self, execution: &Execution, option: Transition) {
        let Some(footprint) = execution.footprint_of(option) else { return };
        if self.objects.len() < execution.object_count() {
            self.objects.resize_with(execution.object_count(), Object::default);
        }
        let (thread, mut has_new_object) = (option.thread, false);
        for access in footprint.accesses() {
            let object = &self.objects[access.object.index()];
            let new_key = object.key_for(thread).is_none().then(|| self.new_key(execution, thread));
            if new_key.is_none() && (object.is_written || !access.writes) {
                continue;
            }
            let object = &mut self.objects[access.object.index()];
            object.users.extend(new_key.map(|key| (thread, key)));
            object.is_written |= access.writes;
            has_new_object |= new_key.is_some();
            if object.is_written && object.users.len() > 1 {
                object.users.iter().for_each(|&(_, key)| self.known.insert(key));
            }
        }
        if has_new_object {
            *self.objects_used.entry(place_of(execution, thread)).or_default() += 1;
        }
    }
}
