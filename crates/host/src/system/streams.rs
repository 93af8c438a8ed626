//! std's stdin, stdout and stderr. Their locks are the real ones, whose futex calls wait in the model.
//!
//! Taking one is a step only once some thread has held one across a step, or taken another. Until then no thread
//! can tell in which order they were taken, and printing costs a proof nothing.

use std::cell::Cell;
use std::fmt::{self, Arguments};
use std::io::{self, BufRead, IoSlice, IoSliceMut, Lines, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::panic::Location;
use std::process::Stdio;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use selvedge_engine::exec::sync::Resource;
use selvedge_engine::exec::Context;

use super::object::{STDERR, STDIN, STDOUT};

static HOLDS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// By stream, from stdout on.
    static OWN_HOLDS: Cell<[usize; 3]> = const { Cell::new([0; 3]) };
}

pub(crate) fn is_held() -> bool {
    HOLDS.load(Relaxed) > 0
}

#[inline]
pub(crate) fn is_held_by_this_thread() -> bool {
    OWN_HOLDS.get() != [0; 3]
}

/// It is made before a real lock is taken, and dropped after that is released.
struct Hold {
    stream: usize,
}

impl Hold {
    fn begin(stream: usize) -> Self {
        let (mut holds, index) = (OWN_HOLDS.get(), stream - STDOUT);
        if let Some(cx) = Context::of_caller() {
            if cx.has_output_steps() {
                let name = &["stdout().lock()", "stderr().lock()", "stdin().lock()"][index];
                Context::pause(|| {
                    cx.call_on_kernel(name, &[Resource::Counted(stream)], None, Location::caller())
                });
            } else if holds.iter().sum::<usize>() > holds[index] {
                cx.need_output_steps();
            }
        }
        HOLDS.fetch_add(1, Relaxed);
        holds[index] += 1;
        OWN_HOLDS.set(holds);
        Self { stream }
    }

    fn order(&self, order: Ordering) {
        Context::of_caller()
            .inspect(|cx| cx.unscheduled_access(self.stream, order, order == Release));
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // Only a guard releases, so that printing hides no missing ordering.
        self.order(Acquire);
        HOLDS.fetch_sub(1, Relaxed);
        let mut holds = OWN_HOLDS.get();
        holds[self.stream - STDOUT] -= 1;
        OWN_HOLDS.set(holds);
    }
}

/// [`std::io::IsTerminal`], which no other crate can implement.
pub trait IsTerminal {
    fn is_terminal(&self) -> bool;
}

macro_rules! terminals {
    ($($type:ty),*) => {$(
        impl IsTerminal for $type {
            fn is_terminal(&self) -> bool {
                io::IsTerminal::is_terminal(&self.as_fd())
            }
        }
    )*};
}

terminals!(std::fs::File, BorrowedFd<'_>, OwnedFd);

/// Methods of a trait that only pass their argument on. `$hold` precedes each.
macro_rules! forward {
    ($hold:expr, |$own:ident| $real:expr, $($name:ident($argument:ty) $result:ty),*) => {$(
        fn $name(&mut self, argument: $argument) -> io::Result<$result> {
            let (_hold, $own) = ($hold, self);
            $real.$name(argument)
        }
    )*};
}

macro_rules! write_impl {
    ($type:ty, $hold:expr, |$own:ident| $real:expr) => {
        impl Write for $type {
            forward!(
                $hold, |$own| $real, write(&[u8]) usize, write_all(&[u8]) (),
                write_vectored(&[IoSlice<'_>]) usize, write_fmt(Arguments<'_>) ()
            );

            fn flush(&mut self) -> io::Result<()> {
                let (_hold, $own) = ($hold, self);
                $real.flush()
            }
        }
    };
}

macro_rules! read_impl {
    ($type:ty, $hold:expr, |$own:ident| $real:expr) => {
        impl Read for $type {
            forward!(
                $hold, |$own| $real, read(&mut [u8]) usize, read_exact(&mut [u8]) (),
                read_vectored(&mut [IoSliceMut<'_>]) usize, read_to_end(&mut Vec<u8>) usize,
                read_to_string(&mut String) usize
            );
        }
    };
}

/// Gives types the traits of std's, through their field `real`.
macro_rules! stream_traits {
    ($($type:ty),*) => {$(
        terminals!($type);

        impl AsFd for $type {
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.real.as_fd()
            }
        }

        impl AsRawFd for $type {
            fn as_raw_fd(&self) -> RawFd {
                self.real.as_raw_fd()
            }
        }
    )*};
}

macro_rules! streams {
    ($($object:ident: $function:ident, $stream:ident, $lock:ident, $transfer_impl:ident;)*) => {$(
        pub struct $stream {
            real: io::$stream,
        }

        #[must_use = "the stream unlocks at once if the guard is not kept"]
        pub struct $lock<'a> {
            real: ManuallyDrop<io::$lock<'a>>,
            hold: Hold,
        }

        #[must_use]
        pub fn $function() -> $stream {
            $stream { real: io::$function() }
        }

        impl $stream {
            pub fn lock(&self) -> $lock<'static> {
                let (hold, real) = (Hold::begin($object), self.real.lock());
                hold.order(Acquire);
                $lock { real: ManuallyDrop::new(real), hold }
            }
        }

        impl Drop for $lock<'_> {
            /// A copy of std's destructor in an instrumented crate would seem to race on the lock's own fields.
            #[inline(never)]
            fn drop(&mut self) {
                self.hold.order(Release);
                // SAFETY: the field is not used again.
                unsafe { ManuallyDrop::drop(&mut self.real) };
            }
        }

        impl fmt::Debug for $stream {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.real.fmt(f)
            }
        }

        impl fmt::Debug for $lock<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (*self.real).fmt(f)
            }
        }

        stream_traits!($stream, $lock<'_>);
        $transfer_impl!($stream, Hold::begin($object), |own| own.real);
        $transfer_impl!(&$stream, Hold::begin($object), |own| (&own.real));
        $transfer_impl!($lock<'_>, (), |own| own.real);
    )*};
}

streams! {
    STDIN: stdin, Stdin, StdinLock, read_impl;
    STDOUT: stdout, Stdout, StdoutLock, write_impl;
    STDERR: stderr, Stderr, StderrLock, write_impl;
}

impl Stdin {
    pub fn read_line(&self, line: &mut String) -> io::Result<usize> {
        self.lock().read_line(line)
    }

    #[must_use]
    pub fn lines(self) -> Lines<StdinLock<'static>> {
        self.lock().lines()
    }
}

impl BufRead for StdinLock<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.real.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.real.consume(count);
    }
}

macro_rules! outputs {
    ($($object:ident: $stream:ident, $print:ident;)*) => {$(
        #[doc = concat!("What `", stringify!($print), "!` expands to.")]
        pub fn $print(text: Arguments<'_>) {
            let _hold = Hold::begin($object);
            $print!("{text}");
        }

        impl From<$stream> for Stdio {
            fn from(stream: $stream) -> Self {
                stream.real.into()
            }
        }
    )*};
}

outputs! {
    STDOUT: Stdout, print;
    STDERR: Stderr, eprint;
}
