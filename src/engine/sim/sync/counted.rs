//! An `Arc` whose counts the search can see.
//!
//! Every change or inspection of a count is a scheduling point, and orders memory as std's
//! does. An allocation that still has an owner when every thread has finished is a
//! [leak](crate::check::FailureKind::Leak). Only std's `Arc` converts to `Arc<dyn Trait>`
//! by itself, so make that first, and call [`Arc::from_std`].
//!
//! ```
//! use selvedge::check::Check;
//! use selvedge::sim::{sync::counted::Arc, thread};
//!
//! let release_by = |release: fn(Arc<u8>) -> Option<u8>| move || {
//!     let mine = Arc::new(7);
//!     let theirs = mine.clone();
//!     let other = thread::spawn(move || release(theirs));
//!     assert!(release(mine).or(other.join().unwrap()).is_some());
//! };
//! assert!(Check::exhaustive().run(release_by(|arc| Arc::try_unwrap(arc).ok())).is_err());
//! Check::exhaustive().assert(release_by(Arc::into_inner));
//! ```

use std::cmp;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::{borrow::Borrow, fmt, mem, sync as real};

use crate::engine::exec::sync::Counts;
use crate::engine::exec::{Context, CountUse, Op, OpKind, Ref, Value};
use crate::site::Site;

/// An operation on the counts that has taken its step. Empty outside a check.
struct Step(Option<(Rc<Context>, Ref<Counts>)>);

/// An atomic may be at the value's own address, and none is just before it.
fn key<T: ?Sized>(value: *const T) -> usize {
    value.addr().wrapping_sub(1)
}

impl Step {
    fn take<T: ?Sized>(value: *const T, op: Op, usage: CountUse) -> Self {
        Self(Context::current().map(|cx| {
            let counts = cx.counts_step(key(value), op, usage);
            (cx, counts)
        }))
    }

    #[track_caller]
    fn inspect<T: ?Sized>(value: *const T, name: &'static &'static str) -> Self {
        Self::take(value, Op::here(OpKind::Update(name)), CountUse::Inspects)
    }

    fn with(&self, action: impl FnOnce(&Context, Ref<Counts>)) {
        if let Some((cx, counts)) = &self.0 {
            action(cx, *counts);
        }
    }

    fn count(&self, count: usize) -> usize {
        self.with(|cx, counts| {
            cx.counts_seen(counts, count as u64, Value::Unsigned(count as u64), Relaxed)
        });
        count
    }

    /// Only success acquires.
    fn outcome(&self, has_succeeded: bool) {
        let order = if has_succeeded { Acquire } else { Relaxed };
        let shown = Value::Bool(has_succeeded);
        self.with(|cx, counts| cx.counts_seen(counts, has_succeeded.into(), shown, order));
    }

    fn end_if(&self, was_last: bool) {
        if was_last {
            self.with(Context::counts_ended);
        }
    }
}

/// [`std::sync::Arc`].
pub struct Arc<T: ?Sized> {
    /// `None` only while it is being taken apart.
    real: Option<real::Arc<T>>,
    /// Where this owner was made, since a destructor has no line.
    made: Site,
}

/// [`std::sync::Weak`].
pub struct Weak<T: ?Sized> {
    real: real::Weak<T>,
    /// `None` if it never had an allocation.
    made: Option<Site>,
}

impl<T> Arc<T> {
    /// Reports name the allocation by the line of this call.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self::from_std(real::Arc::new(value))
    }

    /// A pinned one.
    #[track_caller]
    pub fn pin(value: T) -> Pin<Self> {
        // SAFETY: a `Pin` never gives up its owner, so nothing can move the value out.
        #[expect(unsafe_code, reason = "only a pointer's own crate can pin it safely")]
        unsafe {
            Pin::new_unchecked(Self::new(value))
        }
    }

    /// Gives `make` a `Weak` to the allocation that its result goes into.
    #[track_caller]
    pub fn new_cyclic(make: impl FnOnce(&Weak<T>) -> T) -> Self {
        let made = Location::caller();
        let real = real::Arc::new_cyclic(|weak| {
            Context::current().inspect(|cx| _ = cx.counts_new(key(weak.as_ptr()), made));
            make(&Weak { real: weak.clone(), made: Some(made) })
        });
        // An upgrade that came sooner failed, and a later one sees the value.
        let step = Step::inspect(real::Arc::as_ptr(&real), &"new_cyclic");
        step.with(Context::counts_release);
        step.with(Context::counts_owned);
        Self { real: Some(real), made }
    }

    /// The value, if this is its only owner.
    #[track_caller]
    pub fn try_unwrap(mut this: Self) -> Result<T, Self> {
        let step = Step::inspect(Self::as_ptr(&this), &"try_unwrap");
        let result = real::Arc::try_unwrap(this.take());
        step.outcome(result.is_ok());
        step.end_if(result.is_ok());
        result.map_err(|real| Self { real: Some(real), made: this.made })
    }

    /// Drops this owner, and returns the value if it was the last.
    #[track_caller]
    pub fn into_inner(mut this: Self) -> Option<T> {
        let op = Op::here(OpKind::Update(&"into_inner"));
        // It must conflict with every drop, and those of a value with no destructor are blind.
        let usage = if mem::needs_drop::<T>() { CountUse::Leaves } else { CountUse::Inspects };
        let step = Step::take(Self::as_ptr(&this), op, usage);
        let value = real::Arc::into_inner(this.take());
        step.with(Context::counts_release);
        step.outcome(value.is_some());
        step.end_if(value.is_some());
        value
    }

    /// The value if this is its only owner, and otherwise a clone.
    #[track_caller]
    pub fn unwrap_or_clone(this: Self) -> T
    where
        T: Clone,
    {
        Self::try_unwrap(this).unwrap_or_else(|shared| T::clone(&shared))
    }

    /// The value to change, which first moves to a new allocation if anything else points to it.
    #[track_caller]
    pub fn make_mut(this: &mut Self) -> &mut T
    where
        T: Clone,
    {
        let step = Step::inspect(Self::as_ptr(this), &"make_mut");
        let is_only_owner = real::Arc::strong_count(this.real()) == 1;
        step.outcome(is_only_owner);
        if !is_only_owner {
            *this = Self::new(T::clone(this));
        } else if real::Arc::weak_count(this.real()) > 0 {
            step.end_if(true);
            let mut real = this.take();
            real::Arc::make_mut(&mut real);
            *this = Self::from_std(real);
        }
        real::Arc::make_mut(this.real.as_mut().expect("it is whole"))
    }
}

impl<T: ?Sized> Arc<T> {
    /// Takes over one of std's.
    ///
    /// # Panics
    /// If anything else points to its value.
    #[track_caller]
    pub fn from_std(mut real: real::Arc<T>) -> Self {
        assert!(
            real::Arc::get_mut(&mut real).is_some(),
            "`from_std` needs the only pointer to a value, since it cannot count the others"
        );
        let made = Location::caller();
        let key = key(real::Arc::as_ptr(&real));
        Context::current().inspect(|cx| cx.counts_owned(cx.counts_new(key, made)));
        Self { real: Some(real), made }
    }

    fn real(&self) -> &real::Arc<T> {
        self.real.as_ref().expect("it is whole")
    }

    fn take(&mut self) -> real::Arc<T> {
        self.real.take().expect("it is whole")
    }

    /// A pointer to the value.
    pub fn as_ptr(this: &Self) -> *const T {
        real::Arc::as_ptr(this.real())
    }

    /// Whether both point to one allocation.
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        real::Arc::ptr_eq(this.real(), other.real())
    }

    /// A pointer that still counts as an owner, until it goes to [`from_raw`](Self::from_raw).
    pub fn into_raw(mut this: Self) -> *const T {
        real::Arc::into_raw(this.take())
    }

    /// The owner that `pointer` stands for.
    ///
    /// # Safety
    /// As for std's. The pointer must come from this type's `into_raw`.
    #[track_caller]
    #[expect(unsafe_code, reason = "std's is unsafe")]
    pub unsafe fn from_raw(pointer: *const T) -> Self {
        // SAFETY: the caller makes the same promise.
        Self { real: Some(unsafe { real::Arc::from_raw(pointer) }), made: Location::caller() }
    }

    /// Adds an owner.
    ///
    /// # Safety
    /// As for [`from_raw`](Self::from_raw).
    #[track_caller]
    #[expect(unsafe_code, reason = "std's is unsafe")]
    pub unsafe fn increment_strong_count(pointer: *const T) {
        // SAFETY: the caller makes the same promise, and keeps its owner.
        let owner = mem::ManuallyDrop::new(unsafe { Self::from_raw(pointer) });
        mem::forget(Self::clone(&owner));
    }

    /// Drops an owner.
    ///
    /// # Safety
    /// As for [`from_raw`](Self::from_raw).
    #[track_caller]
    #[expect(unsafe_code, reason = "std's is unsafe")]
    pub unsafe fn decrement_strong_count(pointer: *const T) {
        // SAFETY: the caller makes the same promise.
        drop(unsafe { Self::from_raw(pointer) });
    }

    /// A pointer that does not keep the value alive.
    #[track_caller]
    pub fn downgrade(this: &Self) -> Weak<T> {
        Step::take(Self::as_ptr(this), Op::here(OpKind::Update(&"downgrade")), CountUse::Blind);
        Weak { real: real::Arc::downgrade(this.real()), made: Some(Location::caller()) }
    }

    /// The number of owners. As in std, reading it orders nothing.
    #[track_caller]
    pub fn strong_count(this: &Self) -> usize {
        Step::inspect(Self::as_ptr(this), &"strong_count")
            .count(real::Arc::strong_count(this.real()))
    }

    /// The number of `Weak`s.
    #[track_caller]
    pub fn weak_count(this: &Self) -> usize {
        Step::inspect(Self::as_ptr(this), &"weak_count").count(real::Arc::weak_count(this.real()))
    }

    /// The value to change, if nothing else points to it.
    #[track_caller]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        let step = Step::inspect(Self::as_ptr(this), &"get_mut");
        let value = this.real.as_mut().and_then(real::Arc::get_mut);
        step.outcome(value.is_some());
        if value.is_some() {
            step.with(Context::counts_acquire_weak);
        }
        value
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        Step::take(Self::as_ptr(self), Op::here(OpKind::AddOwner), CountUse::Blind);
        Self { real: self.real.clone(), made: Location::caller() }
    }
}

impl<T: ?Sized> Drop for Arc<T> {
    fn drop(&mut self) {
        let Some(real) = &self.real else { return };
        // With no destructor to run, an owner cannot tell whether it was the last.
        let can_tell = mem::needs_drop::<T>();
        let usage = if can_tell { CountUse::Leaves } else { CountUse::Blind };
        let step = Step::take(real::Arc::as_ptr(real), Op::at(OpKind::DropOwner, self.made), usage);
        let is_last = real::Arc::strong_count(real) == 1;
        step.with(Context::counts_release);
        if can_tell && is_last {
            step.with(|cx, counts| cx.counts_seen(counts, 1, Value::LastOwner, Acquire));
        }
        step.end_if(is_last);
    }
}

impl<T> Weak<T> {
    /// One that points to nothing.
    pub const fn new() -> Self {
        Self { real: real::Weak::new(), made: None }
    }
}

impl<T: ?Sized> Weak<T> {
    fn step(&self, op: Op, usage: CountUse) -> Step {
        self.made.map_or(Step(None), |_| Step::take(self.as_ptr(), op, usage))
    }

    #[track_caller]
    fn inspect(&self, name: &'static &'static str) -> Step {
        self.step(Op::here(OpKind::Update(name)), CountUse::Inspects)
    }

    /// A new owner, if there still is one.
    #[track_caller]
    pub fn upgrade(&self) -> Option<Arc<T>> {
        let (step, made) = (self.inspect(&"upgrade"), Location::caller());
        let owner = self.real.upgrade().map(|real| Arc { real: Some(real), made });
        step.outcome(owner.is_some());
        owner
    }

    /// The number of owners.
    #[track_caller]
    pub fn strong_count(&self) -> usize {
        self.inspect(&"strong_count").count(self.real.strong_count())
    }

    /// The number of `Weak`s, or 0 if there is no owner.
    #[track_caller]
    pub fn weak_count(&self) -> usize {
        self.inspect(&"weak_count").count(self.real.weak_count())
    }

    /// A pointer to the value, which may be gone.
    pub fn as_ptr(&self) -> *const T {
        self.real.as_ptr()
    }

    /// Whether both point to one allocation, or to none.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.real.ptr_eq(&other.real)
    }
}

impl<T: ?Sized> Clone for Weak<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        self.step(Op::here(OpKind::AddOwner), CountUse::Blind);
        Self { real: self.real.clone(), made: self.made.and(Some(Location::caller())) }
    }
}

impl<T: ?Sized> Drop for Weak<T> {
    fn drop(&mut self) {
        if let Some(made) = self.made {
            self.step(Op::at(OpKind::DropOwner, made), CountUse::Blind)
                .with(Context::counts_release_weak);
        }
    }
}

impl<T> Default for Weak<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> fmt::Debug for Weak<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.real.fmt(f)
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.real()
    }
}

impl<T: ?Sized> AsRef<T> for Arc<T> {
    fn as_ref(&self) -> &T {
        self
    }
}

impl<T: ?Sized> Borrow<T> for Arc<T> {
    fn borrow(&self) -> &T {
        self
    }
}

impl<T: Default> Default for Arc<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Arc<T> {
    #[track_caller]
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + PartialEq> PartialEq for Arc<T> {
    fn eq(&self, other: &Self) -> bool {
        self.real == other.real
    }
}

impl<T: ?Sized + Eq> Eq for Arc<T> {}

impl<T: ?Sized + PartialOrd> PartialOrd for Arc<T> {
    fn partial_cmp(&self, other: &Self) -> Option<cmp::Ordering> {
        self.real.partial_cmp(&other.real)
    }
}

impl<T: ?Sized + Ord> Ord for Arc<T> {
    fn cmp(&self, other: &Self) -> cmp::Ordering {
        self.real.cmp(&other.real)
    }
}

impl<T: ?Sized + Hash> Hash for Arc<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.real().hash(state);
    }
}

macro_rules! formats {
    ($($format:ident $(where $bound:path)?),*) => {$(
        impl<T: ?Sized $(+ $bound)?> fmt::$format for Arc<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$format::fmt(self.real(), f)
            }
        }
    )*};
}

formats!(Debug where fmt::Debug, Display where fmt::Display, Pointer);
