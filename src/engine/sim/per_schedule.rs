//! Statics that start afresh in each schedule.

use std::sync::{Arc, OnceLock};

use crate::engine::exec::Context;

/// A `static` whose value is made anew in each schedule, and once outside a
/// check. A plain static primitive would carry state from one schedule into the
/// next, and fails the check.
///
/// ```
/// use selvedge::check::Check;
/// use selvedge::sim::{sync::Mutex, PerSchedule};
///
/// static COUNT: PerSchedule<Mutex<u32>> = PerSchedule::new(|| Mutex::new(0));
///
/// Check::random(10).assert(|| {
///     *COUNT.get().lock().unwrap() += 1;
///     assert_eq!(*COUNT.get().lock().unwrap(), 1);
/// });
/// ```
#[derive(Debug)]
pub struct PerSchedule<T> {
    make: fn() -> T,
    outside: OnceLock<Arc<T>>,
}

impl<T: Send + Sync + 'static> PerSchedule<T> {
    /// `make` should only construct. For initialisation that does work, put a
    /// [`OnceLock`](super::sync::OnceLock) inside.
    pub const fn new(make: fn() -> T) -> Self {
        Self { make, outside: OnceLock::new() }
    }

    /// This schedule's value.
    pub fn get(&'static self) -> Arc<T> {
        let make = || Arc::new((self.make)());
        let Some(cx) = Context::current() else { return self.outside.get_or_init(make).clone() };
        let value = cx.static_value(std::ptr::from_ref(self) as usize, || make());
        value.downcast().expect("a static has one type")
    }
}
