//! The settings of a check.

use std::time::Duration;

use super::Method;
use crate::engine::exec::{Refinements, Rules, Semantics};
use crate::engine::strategy::Pruning;
use crate::protocol::{STALE_READS, WEAK_FAILURES};

/// How often a loop's turn may be new. A tree search pays for each with more
/// schedules, and a sample only with a longer one.
const NEW_TURNS: u32 = 8;
const NEW_TURNS_WHEN_SAMPLING: u32 = 1_000;
/// A token holds its seconds in 32 bits, and no wait this long ever times out.
const LONGEST_DELAY: Duration = Duration::from_secs(u32::MAX as u64);

/// A search over the schedules of a model.
///
/// Choose a search, adjust it, then call [`assert`](Self::assert) or
/// [`run`](Self::run). Every search runs the same closure.
///
/// ```
/// use selvedge::check::Check;
/// use selvedge::sim::sync::atomic::{AtomicU32, Ordering::SeqCst};
/// use selvedge::sim::thread;
///
/// fn lost_update() {
///     let count = AtomicU32::new(0);
///     let add = || count.store(count.load(SeqCst) + 1, SeqCst);
///     thread::scope(|scope| {
///         scope.spawn(add);
///         add();
///     });
///     assert_eq!(count.into_inner(), 2);
/// }
///
/// for check in [Check::exhaustive(), Check::pct(1_000), Check::random(1_000).seed(7)] {
///     let failure = check.run(lost_update).unwrap_err();
///     assert_eq!(failure.preemptions(), 1);
///     assert!(Check::replay(&failure.token()).run(lost_update).is_err());
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a check does nothing until `run` or `assert` is called"]
pub struct Check {
    pub(crate) method: Method,
    pub(crate) semantics: Semantics,
    pub(crate) preemption_bound: Option<usize>,
    pub(crate) has_scouts: bool,
    pub(crate) denies_warnings: bool,
    pub(crate) label: Option<String>,
    pub(crate) required: Vec<String>,
    pub(crate) max_schedules: Option<u64>,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) shrink_limit: Duration,
    pub(crate) stall_limit: Duration,
    pub(crate) stack_size: usize,
    pub(crate) workers: usize,
    pub(crate) seed: u64,
}

impl Check {
    pub(crate) fn new(method: Method, max_schedules: Option<u64>) -> Self {
        let (new_turns, hidden_switches) = match method {
            _ if method.is_sampled() => (NEW_TURNS_WHEN_SAMPLING, u32::MAX),
            Method::Exhaustive => (NEW_TURNS, u32::MAX),
            Method::Unreduced => (NEW_TURNS, 2),
            _ => (NEW_TURNS, 0),
        };
        Self {
            method,
            preemption_bound: None,
            has_scouts: true,
            denies_warnings: false,
            semantics: Semantics {
                rules: crate::host().rules(),
                early_timeouts: 1,
                spurious_wakeups: 1,
                stale_reads: STALE_READS,
                weak_failures: WEAK_FAILURES,
                is_sequential: false,
                skips_weak_outcomes: false,
                yields: 2,
                max_steps: 100_000,
                max_delay: None,
                allow_blocked: false,
                new_turns,
                hidden_switches,
                allow_detached_panics: false,
                deny_lost_wakeups: false,
                refinements: Refinements::default(),
                eager: true,
                random_seed: 0,
                detects_races: crate::host().request().is_some_and(|request| request.detects_races),
                reuses_addresses: false,
                injection: None,
                injects: Default::default(),
            },
            label: None,
            required: Vec::new(),
            max_schedules,
            time_limit: None,
            shrink_limit: Duration::from_secs(2),
            stall_limit: Duration::from_secs(10),
            stack_size: 2 << 20,
            workers: 1,
            seed: 0,
        }
    }

    pub(crate) fn pruning(&self) -> Pruning {
        match (&self.method, self.preemption_bound) {
            (Method::Unreduced, bound) => Pruning::Preemptions(bound.unwrap_or(usize::MAX)),
            (_, Some(bound)) => Pruning::ReducedPreemptions(bound),
            (_, None) => Pruning::Reduced,
        }
    }

    /// A reduced search leaves hidden switches to its scouts.
    pub(crate) fn tree_semantics(&self) -> Semantics {
        let reduced = Semantics { hidden_switches: 0, ..self.semantics };
        match self.pruning() {
            Pruning::Reduced => reduced,
            Pruning::ReducedPreemptions(_) => reduced.unreduced(),
            Pruning::Preemptions(_) => self.semantics.unreduced(),
        }
    }

    /// Covers every schedule within the budgets. Of schedules that differ only in the order of
    /// independent steps, it runs at least one.
    ///
    /// It also runs a small share of sampled schedules, the scouts, so that a
    /// shallow failure comes early however large the proof is.
    pub fn exhaustive() -> Self {
        Self::new(Method::Exhaustive, None)
    }

    /// [`exhaustive`](Self::exhaustive), also reordering steps that look
    /// independent. It is far slower. Use it when threads share state that the
    /// checker cannot see, such as the counts of an `Arc`: see
    /// [`hidden_switches`](Self::hidden_switches).
    pub fn unreduced() -> Self {
        Self::new(Method::Unreduced, None)
    }

    /// Samples schedules by probabilistic concurrency testing, which favours
    /// bugs that need few ordering constraints. It suits large models.
    pub fn pct(schedules: u64) -> Self {
        Self::new(Method::Pct, Some(schedules))
    }

    /// Samples schedules by picking a thread at random at every step.
    pub fn random(schedules: u64) -> Self {
        Self::new(Method::Random, Some(schedules))
    }

    /// Runs only the schedule of a [`Failure::token`](crate::check::Failure::token),
    /// under the budgets that the token holds.
    ///
    /// A token of an earlier version is followed loosely, and the schedules around it are
    /// searched. A failure then has a new token, and a pass warns that the failure is gone.
    pub fn replay(token: &str) -> Self {
        Self::new(Method::Replay(token.to_owned()), None)
    }

    /// Covers every schedule that interrupts a running thread at most this often, and
    /// runs no other. A pass is [`Bounded`](crate::check::Coverage::Bounded).
    ///
    /// It counts as [`Failure::preemptions`](crate::check::Failure::preemptions) does. It is for
    /// [`exhaustive`](Self::exhaustive) and [`unreduced`](Self::unreduced), and pays with
    /// a bound of up to about 3: beyond that, the whole proof is often smaller.
    ///
    /// ```
    /// use selvedge::check::Check;
    /// use selvedge::sim::{sync::Mutex, thread};
    ///
    /// fn lost_update() {
    ///     let count = Mutex::new(0);
    ///     let add = || {
    ///         let seen = *count.lock().unwrap();
    ///         *count.lock().unwrap() = seen + 1;
    ///     };
    ///     thread::scope(|scope| (scope.spawn(add), add()).1);
    ///     assert_eq!(count.into_inner().unwrap(), 2);
    /// }
    ///
    /// let report = Check::exhaustive().preemption_bound(0).assert(lost_update);
    /// assert_eq!(report.preemption_bound(), Some(0));
    /// assert!(Check::exhaustive().preemption_bound(1).run(lost_update).is_err());
    /// ```
    pub fn preemption_bound(mut self, preemptions: usize) -> Self {
        self.preemption_bound = Some(preemptions);
        self
    }

    /// Runs the body only for the schedules that [`Report::schedules`](crate::check::Report::schedules)
    /// counts. A failure may then come late, and there is no estimate, nor a bound
    /// on preemptions for a search that a limit ends.
    pub fn without_scouts(mut self) -> Self {
        self.has_scouts = false;
        self
    }

    /// How many of each thread's timeouts and sleeps may end while other
    /// threads can still run. The default is 1.
    ///
    /// The rest end only when nothing else can run, earliest deadline first.
    /// With 0, all of them do. Otherwise a wait of under a millisecond needs no
    /// budget: it counts as one of the [`yields`](Self::yields). So does a sleep or
    /// park of under a second that a loop repeats.
    pub fn early_timeouts(mut self, per_thread: u32) -> Self {
        self.semantics.early_timeouts = per_thread;
        self
    }

    /// Holds no thread up for longer than this: a timeout or sleep ends early only
    /// if its deadline is this close. By default there is no bound.
    ///
    /// Sleeps that differ by more then keep their order, as they do on a machine
    /// that is merely busy, while closer ones still race.
    ///
    /// ```
    /// use selvedge::check::Check;
    /// use selvedge::sim::{sync::mpsc, thread, time::Duration};
    ///
    /// let answers_within = |millis| {
    ///     Check::exhaustive().max_delay(Duration::from_millis(3)).run(move || {
    ///         let (tx, rx) = mpsc::channel();
    ///         thread::spawn(move || tx.send(1));
    ///         assert_eq!(rx.recv_timeout(Duration::from_millis(millis)), Ok(1));
    ///     })
    /// };
    /// assert!(answers_within(100).is_ok());
    /// assert!(answers_within(2).is_err());
    /// ```
    pub fn max_delay(mut self, delay: Duration) -> Self {
        self.semantics.max_delay = Some(delay.min(LONGEST_DELAY));
        // Whether a deadline is close depends on when its wait began.
        self.semantics.refinements.clock_steps = true;
        self
    }

    /// How many of each thread's `Condvar` waits and parks may end without
    /// cause, and how often a task may be polled without one. The default is 1.
    pub fn spurious_wakeups(mut self, per_thread: u32) -> Self {
        self.semantics.spurious_wakeups = per_thread;
        self
    }

    /// How often a loop may yield at one source line, having seen nothing new,
    /// with other threads free to run between its iterations. The default is 2.
    ///
    /// After that the search tries two possibilities: that it is a spin-wait, and
    /// waits until nothing else can run; and that it is a back-off of up to 10,000
    /// iterations, which ends before anything changes, or sees a change in its middle or
    /// last iteration.
    ///
    /// It also limits how many futures a task drops at one call of `sim::future::cancellable`.
    pub fn yields(mut self, per_line: u32) -> Self {
        self.semantics.yields = per_line;
        self.semantics.new_turns = self.semantics.new_turns.max(per_line);
        self
    }

    /// How often a schedule may switch threads where only state hidden from the
    /// checker could tell: as a thread starts or wakes, at a yield, and just after a
    /// spawn, a write, a send or an unlock.
    ///
    /// The default is 2 for [`unreduced`](Self::unreduced). There is no limit for the sampled
    /// searches and the scouts of [`exhaustive`](Self::exhaustive), which use these points in
    /// some of their schedules. A proof assumes that there is no hidden state.
    pub fn hidden_switches(mut self, per_schedule: u32) -> Self {
        self.semantics.hidden_switches = per_schedule;
        self
    }

    /// Lets a thread that nobody joins panic, as a process would. By default that
    /// fails the check.
    pub fn allow_detached_panics(mut self) -> Self {
        self.semantics.allow_detached_panics = true;
        self
    }

    /// How often a thread may miss one store, by finding an older value in its atomic. The
    /// default is 4. After that it sees the store, as it does once no thread can run.
    pub fn stale_reads(mut self, per_store: u32) -> Self {
        self.semantics.stale_reads = per_store;
        self
    }

    /// How many of each thread's calls of `compare_exchange_weak` may fail although the
    /// value is as expected. The default is 1.
    pub fn weak_failures(mut self, per_thread: u32) -> Self {
        self.semantics.weak_failures = per_thread;
        self
    }

    /// Takes every ordering as `SeqCst`, and every weak exchange as strong. The search
    /// is smaller, and finds no bug that needs a weak ordering.
    ///
    /// ```
    /// use selvedge::check::Check;
    /// use selvedge::sim::sync::atomic::{AtomicU32, Ordering::Relaxed};
    /// use selvedge::sim::thread;
    ///
    /// fn publish() {
    ///     let (data, ready) = (AtomicU32::new(0), AtomicU32::new(0));
    ///     thread::scope(|scope| {
    ///         scope.spawn(|| (data.store(7, Relaxed), ready.store(1, Relaxed)));
    ///         assert!(ready.load(Relaxed) == 0 || data.load(Relaxed) == 7);
    ///     });
    /// }
    ///
    /// assert!(Check::exhaustive().run(publish).is_err());
    /// Check::exhaustive().sequential_consistency().assert(publish);
    /// ```
    pub fn sequential_consistency(mut self) -> Self {
        self.semantics.is_sequential = true;
        self.stale_reads(0).weak_failures(0)
    }

    /// Makes a wait that only its timeout could end a [`Deadlock`](crate::check::FailureKind::Deadlock).
    /// By default the timeout rescues it, which hides a lost wake-up.
    ///
    /// Sleeps still end, and so may any wait while other threads can run or are asleep.
    /// It hides no failure that the default finds. A model in which a wait is meant to
    /// time out cannot use this, since the clock may run far past that wait's deadline.
    ///
    /// ```
    /// use selvedge::check::{Check, FailureKind};
    /// use selvedge::sim::{sync::{Condvar, Mutex}, thread, time::Duration};
    ///
    /// fn waits_without_looking() {
    ///     let (mutex, condvar) = (Mutex::new(()), Condvar::new());
    ///     thread::scope(|scope| {
    ///         scope.spawn(|| condvar.notify_one());
    ///         drop(condvar.wait_timeout(mutex.lock().unwrap(), Duration::from_secs(30)));
    ///     });
    /// }
    ///
    /// Check::exhaustive().assert(waits_without_looking);
    /// let failure = Check::exhaustive().deny_lost_wakeups().run(waits_without_looking);
    /// assert_eq!(failure.unwrap_err().kind(), FailureKind::Deadlock);
    /// ```
    pub fn deny_lost_wakeups(mut self) -> Self {
        self.semantics.deny_lost_wakeups = true;
        self
    }

    /// Makes a pass with [warnings](crate::check::Report::warnings) a failure, of kind
    /// [`Warning`](crate::check::FailureKind::Warning).
    pub fn deny_warnings(mut self) -> Self {
        self.denies_warnings = true;
        self
    }

    /// Fails the check unless some schedule calls
    /// [`sim::reach`](crate::sim::reach) with this name. Call it once per point.
    pub fn must_reach(mut self, point: impl Into<String>) -> Self {
        self.required.push(point.into());
        self
    }

    /// Lets a schedule end once the body has returned and nothing else can run,
    /// as a process would. By default, a thread left blocked is a deadlock.
    ///
    /// The blocked threads are then unwound, to free their memory. Their destructors
    /// run, but nothing that those do can fail the check.
    pub fn allow_blocked_threads(mut self) -> Self {
        self.semantics.allow_blocked = true;
        self
    }

    /// For the tests that compare searches under each set of rules.
    #[doc(hidden)]
    pub fn rules(mut self, rules: Rules) -> Self {
        self.semantics.rules = rules;
        self
    }

    /// Describes the check in reports, beside its test's name.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = Some(label.into());
        self
    }

    /// Ends the search as [`Bounded`](crate::check::Coverage::Bounded) after this many
    /// schedules. Scouts do not count.
    pub fn max_schedules(mut self, schedules: u64) -> Self {
        self.max_schedules = Some(schedules);
        self
    }

    /// Ends the search as [`Bounded`](crate::check::Coverage::Bounded) after this long.
    /// Unlike a schedule limit, it is not repeatable. A schedule that is still running
    /// a [`stall_limit`](Self::stall_limit) later is a failure.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = Some(limit);
        self
    }

    /// The operations after which one schedule is a
    /// [`Livelock`](crate::check::FailureKind::Livelock). The default is 100,000; loom
    /// allows at most 10,000.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.semantics.max_steps = steps;
        self
    }

    /// How long to look for a simpler schedule after a failure. The default is
    /// 2 seconds; zero reports the schedule as it was found.
    pub fn shrink_limit(mut self, limit: Duration) -> Self {
        self.shrink_limit = limit;
        self
    }

    /// How long a thread may go without an operation before the check is
    /// [`Stalled`](crate::check::FailureKind::Stalled). The default is 10 seconds.
    pub fn stall_limit(mut self, limit: Duration) -> Self {
        self.stall_limit = limit;
        self
    }

    /// Each model thread's stack, in bytes. The default is 2 MiB.
    ///
    /// An overflow hits a guard page and kills the process, as it does in a real
    /// thread. It is the one failure that cannot be a value.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = bytes;
        self
    }

    /// Shares the search among this many OS threads. The default is 1.
    ///
    /// The verdict, the schedule count and the reported failure do not depend on
    /// it. The body runs on several threads at once, so it must not share state
    /// between schedules.
    pub fn workers(mut self, workers: usize) -> Self {
        self.workers = workers;
        self
    }

    /// The seed of a sampled search, or of the scouts. The default is 0, and
    /// `SELVEDGE_SEED` overrides either.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }
}
