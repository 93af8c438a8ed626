//! Following the tasks of a schedule that is to be reported, whichever runtime has them.
//!
//! The compiler makes a coroutine of each `async` function and block, with one byte for its state. A poll begins
//! by reading that byte, and ends by writing it, on the line of the `.await`. Only a drop reads it otherwise.
//! So the hooks for one byte see every poll.
//!
//! - A task is the coroutines of one heap block, and all those that they poll.
//! - It was spawned where that block was allocated.
//! - Nothing here changes a step.

mod code;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use selvedge_engine::exec::{Context, Map, Task, ThreadId, UseKind};

use super::regions;
use code::Code;

/// The lower states are those of a coroutine that has not started, has returned or has panicked.
const FIRST_AWAIT: u8 = 3;
/// Of a stack.
const DEEPEST: usize = 128;

static IS_ON: AtomicBool = AtomicBool::new(false);
static TRACKER: Mutex<Option<Tracker>> = Mutex::new(None);

/// One that has been polled, and not dropped. It is pinned, so the address of its state stands for it.
struct Coroutine {
    task: usize,
    parent: Option<usize>,
    block: Option<usize>,
    is_users: bool,
    /// Where its latest poll ended, unless it is being polled.
    left_at: Option<usize>,
}

struct Block {
    allocation: Arc<[usize]>,
    task: Option<usize>,
}

struct Tracker {
    code: Code,
    /// Each with whether its function is the user's.
    tasks: Vec<(Task, bool)>,
    coroutines: Map<usize, Coroutine>,
    /// By thread, those that it is polling, outermost first.
    polling: Map<usize, Vec<usize>>,
    /// The live ones, by their start.
    blocks: Map<usize, Block>,
    stacks: BTreeSet<Arc<[usize]>>,
}

fn with<R>(work: impl FnOnce(&mut Tracker) -> R) -> Option<R> {
    // A signal may have stopped a thread that has the lock.
    Context::pause(|| TRACKER.try_lock().ok()?.as_mut().map(work))
}

pub(super) fn begin(is_wanted: bool) {
    let tracker = is_wanted.then(Code::load).flatten().map(|code| {
        let (tasks, coroutines, polling, blocks, stacks) = Default::default();
        Tracker { code, tasks, coroutines, polling, blocks, stacks }
    });
    if IS_ON.swap(tracker.is_some(), Relaxed) || tracker.is_some() {
        *TRACKER.lock().unwrap_or_else(PoisonError::into_inner) = tracker;
    }
}

#[inline(always)]
pub(super) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Only a hook may call it, since it looks two frames up for the code that makes the access.
#[cold]
#[inline(never)]
pub(super) fn note_byte(address: usize, kind: UseKind) {
    let Some(thread) = Context::of_caller().map(|cx| cx.current_thread()) else { return };
    let callers = regions::callers().skip(1);
    with(|tracker| {
        let mut callers = callers.peekable();
        let site = *callers.peek()?;
        match (kind == UseKind::Read).then(|| tracker.code.entered_at(site)) {
            Some(Some(coroutine)) => tracker.enter(thread, address, coroutine, callers),
            Some(None) => tracker.forget(address),
            None => tracker.leave(thread, address, site),
        }
        Some(())
    });
}

#[inline(never)]
pub(super) fn note_allocation(start: usize) {
    let callers = regions::callers();
    with(|tracker| {
        let stack = Arc::<[usize]>::from_iter(callers.take(DEEPEST));
        let allocation = tracker.stacks.get(&stack).cloned().unwrap_or(stack);
        tracker.stacks.insert(allocation.clone());
        tracker.blocks.insert(start, Block { allocation, task: None });
    });
}

pub(super) fn note_free(start: usize) {
    with(|tracker| tracker.blocks.remove(&start));
}

/// The task that the running thread is polling.
pub(crate) fn current() -> Option<usize> {
    let thread = regions::running_thread()?;
    with(|tracker| {
        Some(tracker.coroutines.get(tracker.polling.get(&thread.index())?.last()?)?.task)
    })?
}

/// Has each task keep the `.await`s at which it is pending now.
pub(crate) fn note_pending() {
    if is_on() {
        with(Tracker::note_pending);
    }
}

pub(crate) fn take() -> Vec<Task> {
    with(|tracker| tracker.tasks.drain(..).map(|(task, _)| task).collect()).unwrap_or_default()
}

impl Tracker {
    fn enter(
        &mut self,
        thread: ThreadId,
        state: usize,
        code: code::Coroutine,
        callers: impl Iterator<Item = usize>,
    ) {
        if !self.coroutines.contains_key(&state) {
            let stack = Vec::from_iter(callers.take(DEEPEST));
            let block = regions::block_around(state).map(|block| block.start);
            let outer =
                self.polling.get(&thread.index()).and_then(|polling| polling.last()).copied();
            let parent = outer.filter(|outer| {
                block.is_none()
                    || block == self.coroutines[outer].block
                    || !self.code.has_task_boundary(&stack)
            });
            let task = match parent {
                Some(parent) => self.coroutines[&parent].task,
                None => self.task_in(block, thread, &stack),
            };
            let (named, is_users) = &mut self.tasks[task];
            if named.function == 0 || (code.is_users && !*is_users) {
                (named.function, named.is_block, *is_users) =
                    (stack[0], code.is_block, code.is_users);
            }
            self.coroutines.insert(
                state,
                Coroutine { task, parent, block, is_users: code.is_users, left_at: None },
            );
        }
        self.coroutines.entry(state).and_modify(|coroutine| coroutine.left_at = None);
        self.polling.entry(thread.index()).or_default().push(state);
    }

    /// The `stack` is that of a coroutine with no parent.
    fn task_in(&mut self, block: Option<usize>, thread: ThreadId, stack: &[usize]) -> usize {
        let block = block.and_then(|start| self.blocks.get_mut(&start));
        let (new, allocation) =
            (self.tasks.len(), block.as_ref().map(|block| Box::from(&*block.allocation)));
        let task = block.map_or(new, |block| *block.task.get_or_insert(new));
        if task == new {
            let (first_poll, is_spawned) =
                ((thread, stack[1..].into()), self.code.has_task_boundary(stack));
            self.tasks.push((
                Task {
                    function: 0,
                    is_block: false,
                    is_spawned,
                    allocation,
                    first_poll,
                    awaits: Vec::new(),
                },
                false,
            ));
        }
        task
    }

    fn leave(&mut self, thread: ThreadId, state: usize, site: usize) {
        let Some(polling) = self.polling.get_mut(&thread.index()) else { return };
        if let Some(depth) = polling.iter().position(|&own| own == state) {
            polling.truncate(depth);
            self.coroutines.entry(state).and_modify(|coroutine| coroutine.left_at = Some(site));
        }
    }

    fn forget(&mut self, state: usize) {
        if self.coroutines.get(&state).is_some_and(|coroutine| coroutine.left_at.is_some()) {
            self.coroutines.remove(&state);
        }
    }

    fn note_pending(&mut self) {
        // SAFETY: the model's heap and stacks are never unmapped, and no other thread is running.
        let is_suspended = |state: usize| {
            regions::is_always_watched(state) && unsafe { *(state as *const u8) } >= FIRST_AWAIT
        };
        let is_running = |task: usize| {
            self.polling.values().flatten().any(|state| self.coroutines[state].task == task)
        };
        let mut pending = Vec::from_iter(self.coroutines.iter().filter(|(&state, own)| {
            own.left_at.is_some() && is_suspended(state) && !is_running(own.task)
        }));
        pending.sort_by_key(|(&state, _)| state);
        let ancestors = |own: &Coroutine| {
            std::iter::successors(own.parent, |parent| self.coroutines.get(parent)?.parent)
                .take(DEEPEST)
        };
        let above_users = BTreeSet::from_iter(
            pending.iter().filter(|(_, own)| own.is_users).flat_map(|(_, own)| ancestors(own)),
        );
        let is_shown = |(state, own): &(&usize, &Coroutine)| {
            (own.is_users || own.parent.is_none()) && !above_users.contains(state)
        };
        let shown = Vec::from_iter(
            pending.into_iter().filter(is_shown).map(|(_, own)| (own.task, own.left_at)),
        );
        self.tasks.iter_mut().for_each(|(task, _)| task.awaits.clear());
        shown.into_iter().for_each(|(task, site)| self.tasks[task].0.awaits.extend(site));
    }
}
