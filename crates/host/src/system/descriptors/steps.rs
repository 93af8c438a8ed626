//! The steps of a call: it declares its objects, makes an attempt, and waits if that would block.
//!
//! - Declared: which objects a call touches depends on their state, which another thread may change
//!   before the step. The step is then taken again, with no attempt in between.
//! - Held: as on Linux, a call that has begun keeps its descriptor open, whoever closes the number.

use std::cell::RefCell;
use std::ffi::c_int;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use selvedge_engine::exec::sync::Resource;
use selvedge_engine::exec::Context;
use selvedge_kernel::{Descriptor, Error, Footprint, Object, Result};

use super::{real, table, Name};
use crate::system::object::FILES;
use crate::system::ANY;

/// What a call's next attempt will depend on.
pub(super) struct Plan {
    pub footprint: Footprint,
    /// How long the call may wait. `None` is for ever.
    pub limit: Option<Duration>,
    /// It needs the time, though it has no timer to look at.
    pub reads_clock: bool,
    /// The epolls that watch one of its objects, and so remember whether it came before another call.
    watchers: Vec<Object>,
}

/// What came of an attempt that did not fail. One that gives `EAGAIN` waits, and is made again.
pub(super) enum Attempt {
    /// It changed nothing that a waiting thread could use.
    Looked(isize),
    Changed(isize),
    /// It has done a part of its work.
    Advanced,
}

impl Plan {
    fn new() -> Self {
        Self {
            footprint: Footprint::default(),
            limit: Some(Duration::ZERO),
            reads_clock: false,
            watchers: Vec::new(),
        }
    }

    /// Adds all that a call on the descriptor may change.
    pub fn add(&mut self, descriptor: &dyn Descriptor) {
        self.footprint.add(descriptor.common().object());
        descriptor.add_neighbours(&mut self.footprint);
    }

    pub fn add_numbers(&mut self) {
        self.footprint.add(Object::NUMBERS);
    }

    pub fn add_files(&mut self) {
        self.footprint.add(Object(FILES));
    }

    /// Lets the call wait as a descriptor does, for as long as its socket option `timeout` says.
    pub fn wait_as(&mut self, descriptor: &dyn Descriptor, timeout: c_int) {
        if !descriptor.common().is_nonblocking() && real::kind_of(descriptor).is_none() {
            self.limit = descriptor.as_socket().and_then(|socket| socket.state().timeout(timeout));
        }
    }

    fn covers(&self, later: &Self) -> bool {
        later.footprint.objects.iter().all(|object| self.footprint.objects.contains(object))
            && later.watchers.iter().all(|object| self.watchers.contains(object))
            && (&self.footprint.deadlines, self.limit) == (&later.footprint.deadlines, later.limit)
    }

    /// A call on one file's contents commutes with calls on another's, and with none on names.
    fn resources(&self) -> Vec<Resource> {
        let objects = &self.footprint.objects;
        let resource = |&object: &Object| match object {
            Object::NUMBERS => Resource::Counted(object.0),
            Object(number) => Resource::Changed(number),
        };
        let mut resources = Vec::from_iter(objects.iter().map(resource));
        resources.extend(self.watchers.iter().map(|epoll| Resource::Counted(epoll.0)));
        if objects.iter().any(|object| object.0 >= FILES) {
            resources.extend((!objects.contains(&Object(FILES))).then_some(Resource::Read(FILES)));
            resources.push(Resource::Clock);
        }
        resources
    }
}

/// `attempt` is given the time since the schedule began, if the plan needs it. The result is `EAGAIN`
/// if the call has waited as long as it may.
pub(super) fn run(
    cx: &Context,
    name: Name,
    plan: &dyn Fn(&mut Plan),
    attempt: &mut dyn FnMut(Duration) -> Result<Attempt>,
) -> Result<isize> {
    let site = Location::caller();
    // The limit as it was at the first attempt, and when that ends.
    let mut begun: Option<(Option<Duration>, Option<Duration>)> = None;
    loop {
        let make_plan = || {
            let mut new = Plan::new();
            plan(&mut new);
            let watchers = table::network(cx).epolls_beside(&new.footprint.objects);
            Plan { limit: begun.map_or(new.limit, |(limit, _)| limit), watchers, ..new }
        };
        let planned = make_plan();
        let Plan { footprint: Footprint { deadlines, .. }, limit, reads_clock, .. } = &planned;
        let is_timed =
            *reads_clock || !deadlines.is_empty() || limit.is_some_and(|limit| !limit.is_zero());
        let now = if is_timed { cx.own_elapsed(site) } else { Duration::ZERO };
        let end = begun.map_or(limit.map(|limit| now.saturating_add(limit)), |(_, end)| end);
        let is_last = *limit == Some(Duration::ZERO) || end.is_some_and(|end| end <= now);
        let next = deadlines.iter().copied().filter(|&deadline| deadline > now).chain(end).min();
        let timeout = next.filter(|_| !is_last).map(|next| next - now);
        let step = cx.call_on_kernel(name, &planned.resources(), timeout, site);
        if !planned.covers(&make_plan()) {
            continue;
        }
        begun = Some((*limit, end));
        let (result, has_changed) = match attempt(now) {
            Ok(Attempt::Looked(result)) => (Some(Ok(result)), false),
            Ok(Attempt::Changed(result)) => (Some(Ok(result)), true),
            Ok(Attempt::Advanced) => (None, true),
            Err(error @ Error::Number(libc::EAGAIN)) => (is_last.then_some(Err(error)), false),
            Err(refusal @ Error::Refused(_)) => return Err(refusal),
            Err(error) => (Some(Err(error)), true),
        };
        cx.system_result(match result {
            Some(Ok(result)) if !has_changed => result as i64,
            Some(Err(Error::Number(number))) => (-number).into(),
            _ => 0,
        });
        match result {
            // These two only say that a call has not waited.
            Some(Err(Error::Number(libc::EAGAIN | libc::EINPROGRESS))) => {}
            Some(Err(Error::Number(number))) => cx.system_error(number),
            _ => {}
        }
        if has_changed {
            cx.system_wake(&step, usize::MAX, ANY);
        }
        match result {
            Some(result) => return result,
            None if has_changed => {}
            None => _ = cx.system_wait(&step, ANY),
        }
    }
}

/// One attempt at a call on a descriptor, at the given time.
type AttemptOn<'a> = dyn FnMut(&Rc<dyn Descriptor>, Duration) -> Result<Attempt> + 'a;

/// [`run`], for a call on the descriptor that has this number at its first attempt.
pub(super) fn on(
    cx: &Context,
    name: Name,
    number: c_int,
    plan: &dyn Fn(&dyn Descriptor, &mut Plan),
    attempt: &mut AttemptOn<'_>,
) -> Result<isize> {
    let (held, known_file) = (RefCell::new(None), RefCell::new(None::<(u64, Rc<dyn Descriptor>)>));
    // Finding a file takes a system call, so that is done again only if a number may have changed.
    let resolve = || {
        let generation = table::generation(cx);
        let file = known_file.borrow().clone().filter(|known| known.0 == generation);
        let found = held.borrow().clone().or(file.map(|known| known.1));
        let found = found.map_or_else(|| real::resolve(cx, number), Ok)?;
        known_file.replace(real::kind_of(&*found).map(|_| (generation, found.clone())));
        Ok::<_, Error>(found)
    };
    let plan = |planned: &mut Plan| match resolve() {
        Ok(descriptor) => plan(&*descriptor, planned),
        Err(_) => planned.add_numbers(),
    };
    let result = run(cx, name, &plan, &mut |now| {
        let descriptor = resolve()?;
        held.replace(Some(descriptor.clone()));
        attempt(&descriptor, now)
    });
    held.take().into_iter().for_each(|held| release(cx, held));
    result
}

/// Lets go of a descriptor that a call held. If its numbers were closed meanwhile, it ends now.
pub(super) fn release(cx: &Context, held: Rc<dyn Descriptor>) {
    if Rc::strong_count(&held) == 1 && real::kind_of(&*held).is_none() {
        let held = RefCell::new(Some(held));
        let plan = |plan: &mut Plan| {
            held.borrow().iter().for_each(|held| plan.add(&**held));
            plan.add_numbers();
        };
        let _ = run(cx, &"close", &plan, &mut |_| Ok(held.take()).map(|_| Attempt::Changed(0)));
    }
}
