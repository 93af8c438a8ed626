//! What the compiler knows of std's types and macros. It builds on the real std and on the stand-ins.
//!
//! Under `cargo test` it writes each type's auto traits to `LOG`. Once that file exists, it compares.

#![allow(dead_code)]

use std::cell::Cell;
use std::io::{IsTerminal, Stderr, StderrLock, Stdout, StdoutLock, Write};
use std::marker::{PhantomData, PhantomPinned};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::mpsc::{IntoIter, Iter, Receiver, Sender, SyncSender, TryIter};
use std::sync::*;
use std::thread::{Builder, JoinHandle, LocalKey, Scope, ScopedJoinHandle, Thread, ThreadId};
use std::{env, fs};

/// `Sync`, and not `Send`.
struct OnlySync(PhantomData<*const u8>);

unsafe impl Sync for OnlySync {}

/// An inherent constant hides a trait's, but only where its bounds hold.
macro_rules! has {
    ($type:ty: $trait:ident) => {{
        trait Lacks {
            const HAS: bool = false;
        }
        struct Probe<T>(PhantomData<T>);
        impl<T> Lacks for Probe<T> {}
        impl<T: $trait> Probe<T> {
            const HAS: bool = true;
        }
        format!("{}: {} is {}", stringify!($type), stringify!($trait), <Probe<$type>>::HAS)
    }};
}

macro_rules! traits_of {
    ($($type:ty),*) => {
        vec![$(
            has!($type: Send), has!($type: Sync), has!($type: Unpin), has!($type: UnwindSafe), has!($type: RefUnwindSafe)
        ),*]
    };
}

macro_rules! with_each_payload {
    ($($payload:ty),*) => {
        [$(traits_of!(
            Mutex<$payload>, MutexGuard<'static, $payload>, RwLock<$payload>,
            RwLockReadGuard<'static, $payload>, RwLockWriteGuard<'static, $payload>,
            OnceLock<$payload>, LazyLock<$payload>, LazyLock<u8, $payload>, AtomicPtr<$payload>,
            Sender<$payload>, SyncSender<$payload>, Receiver<$payload>, IntoIter<$payload>,
            Iter<'static, $payload>, TryIter<'static, $payload>,
            JoinHandle<$payload>, ScopedJoinHandle<'static, $payload>, LocalKey<$payload>
        )),*].concat()
    };
}

#[test]
fn auto_traits() {
    let mut lines =
        with_each_payload!(u8, Cell<u8>, Rc<u8>, OnlySync, PhantomPinned, &'static mut u8);
    lines.extend(traits_of!(
        AtomicBool,
        AtomicUsize,
        Barrier,
        BarrierWaitResult,
        Builder,
        Condvar,
        Once,
        OnceState,
        Scope<'static, 'static>,
        Stderr,
        StderrLock<'static>,
        Stdout,
        StdoutLock<'static>,
        Thread,
        ThreadId,
        WaitTimeoutResult
    ));
    let log = env::var("LOG").unwrap();
    let Ok(real) = fs::read_to_string(&log) else {
        return fs::write(log, lines.join("\n")).unwrap();
    };
    // One that std lacks breaks no program, unless it lets data cross threads.
    let matters = |(real, own): &(&str, &String)| {
        let is_about_data = real.contains('<') && (real.contains(": Send") || real.contains(": Sync"));
        real != own && (real.ends_with("true") || is_about_data)
    };
    let differences = Vec::from_iter(
        real.lines().zip(&lines).filter(matters).map(|pair| pair.0),
    );
    assert!(
        differences.is_empty() && real.lines().count() == lines.len(),
        "in std:\n{}",
        differences.join("\n")
    );
}

macro_rules! covariant {
    ($($long:ty => $short:ty;)*) => {$(
        const _: () = {
            fn shorten<'a>(value: $long) -> $short {
                value
            }
        };
    )*};
}

covariant! {
    RwLockReadGuard<'static, &'static str> => RwLockReadGuard<'a, &'a str>;
    RwLockWriteGuard<'static, u8> => RwLockWriteGuard<'a, u8>;
    MutexGuard<'static, u8> => MutexGuard<'a, u8>;
    ScopedJoinHandle<'static, u8> => ScopedJoinHandle<'a, u8>;
    Iter<'static, u8> => Iter<'a, u8>;
    TryIter<'static, u8> => TryIter<'a, u8>;
    StdoutLock<'static> => StdoutLock<'a>;
}

static CONSTANTS: (Mutex<u8>, RwLock<u8>, Condvar, Barrier, Once, OnceLock<u8>, LazyLock<u8>) = (
    Mutex::new(0),
    RwLock::new(0),
    Condvar::new(),
    Barrier::new(1),
    Once::new(),
    OnceLock::new(),
    LazyLock::new(|| 0),
);

std::thread_local! {
    /// It may have attributes.
    pub(crate) static CONSTANT: Cell<u8> = const { Cell::new(1) };
    static LAZY: Cell<u8> = Cell::new(2)
}

#[test]
fn macros() {
    let width = CONSTANT.get() + LAZY.get();
    CONSTANT.with(|own| own.set(width));
    let units: [(); 5] = [
        println!(),
        eprint!("{width}"),
        std::eprintln!("{0:1$}", 1, 2,),
        print!(concat!("a", "{}"), 1),
        println!("{{}}"),
    ];
    writeln!(&std::io::stdout(), "{units:?} {}", std::io::stderr().is_terminal()).unwrap();
}

#[test]
fn a_test_keeps_its_path_and_its_generics<'a>()
where
    &'a u8: Copy,
{
    #![allow(unused)]
    // It hides the test's own name.
    fn a_test_keeps_its_path_and_its_generics(_: u8) {}
    let name = std::any::type_name_of_val(&a_test_keeps_its_path_and_its_generics);
    assert_eq!(name.matches("a_test_keeps").count(), 2, "{name}");
    assert_eq!(true, "true".parse().unwrap());
}

macro_rules! declares_a_test {
    ($name:ident, $body:block) => {
        #[test]
        fn $name() $body
    };
}

declares_a_test!(threads_are_counted_from_one, {
    let text = format!("{:?}", std::thread::current().id());
    text.trim_matches(|letter: char| !letter.is_ascii_digit()).parse::<u8>().unwrap();
});
