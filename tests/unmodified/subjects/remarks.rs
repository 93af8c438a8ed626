//! Tests that pass here, and could fail in a real run. The verdict of each must say why.

#![cfg(test)]

use std::hint::black_box;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::sync::{mpsc, Arc};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const MINUTE: Duration = Duration::from_secs(60);

extern "C" {
    fn atexit(handler: extern "C" fn()) -> i32;
    fn malloc(size: usize) -> *mut u8;
    fn setenv(name: *const i8, value: *const i8, replaces: i32) -> i32;
}

/// The threads share an atomic, so that a pass can be a proof.
fn both(a: impl FnOnce() + Send, b: impl FnOnce()) {
    let count = AtomicU32::new(0);
    thread::scope(|scope| {
        scope.spawn(|| (count.fetch_add(1, SeqCst), a()).1);
        (count.fetch_add(1, SeqCst), b());
    });
}

#[cfg(feature = "early")]
#[global_allocator]
static ALLOCATOR: std::alloc::System = std::alloc::System;

#[test]
fn nothing() {
    both(|| (), || ());
}

#[test]
fn socket() {
    let (mut near, mut far) = std::net::TcpListener::bind("127.0.0.1:0")
        .and_then(|own| Ok((std::net::TcpStream::connect(own.local_addr()?)?, own.accept()?.0)))
        .unwrap();
    both(|| near.write_all(b"ab").unwrap(), || assert_eq!(far.read(&mut [0; 2]).unwrap(), 2));
}

#[test]
fn listing() {
    both(|| (), || assert!(fs::read_dir("src").unwrap().count() > 0));
}

#[test]
fn deadline() {
    let start = Instant::now();
    both(|| assert!(start.elapsed() < Duration::from_millis(10)), || ());
}

#[test]
fn deadline_before_any_thread() {
    assert!(Instant::now().elapsed() < MINUTE);
    both(|| (), || ());
}

#[test]
fn file_that_grows() {
    let mut file = fs::File::create("log").unwrap();
    let is_whole = || [0, 1 << 16].contains(&fs::metadata("log").unwrap().len());
    both(|| file.write_all(&[1; 1 << 16]).unwrap(), || assert!(is_whole()));
}

#[test]
fn file_that_is_only_read() {
    both(|| println!("{}", fs::read("Cargo.toml").unwrap().len()), || ());
}

#[test]
fn volatile() {
    static mut PAIR: [u64; 2] = [0; 2];
    let read = || unsafe { (&raw const PAIR).read_volatile() };
    both(|| unsafe { PAIR = [1; 2] }, || assert!(matches!(read(), [0, 0] | [1, 1])));
}

#[test]
fn count() {
    let own = Arc::new(0);
    let other = own.clone();
    both(move || drop(other), || assert!(Arc::strong_count(&own) <= 2));
}

#[test]
fn environment() {
    both(|| env::set_var("NAME", "value"), || ());
}

#[test]
fn environment_from_c() {
    both(|| _ = unsafe { setenv(c"NAME".as_ptr(), c"value".as_ptr(), 1) }, || ());
}

#[test]
fn environment_before_any_thread() {
    env::set_var("NAME", "value");
    both(|| (), || ());
}

extern "C" fn handler() {}

#[test]
fn exit_handler() {
    unsafe { atexit(handler) };
}

fn use_stack<const SIZE: usize>(stack_size: usize) {
    let work = || _ = black_box(&mut [0u8; SIZE]);
    thread::Builder::new().stack_size(stack_size).spawn(work).unwrap().join().unwrap();
}

#[test]
fn half_of_a_small_stack() {
    use_stack::<{ 32 << 10 }>(64 << 10);
}

#[test]
fn more_than_a_small_stack() {
    use_stack::<{ 72 << 10 }>(64 << 10);
}

#[test]
fn an_eighth_of_a_large_stack() {
    use_stack::<{ 256 << 10 }>(2 << 20);
}

#[test]
fn half_of_a_large_stack() {
    use_stack::<{ 1 << 20 }>(2 << 20);
}

#[cfg(feature = "early")]
#[used]
#[link_section = ".fini_array"]
static AT_END: extern "C" fn() = handler;

#[cfg(feature = "early")]
#[used]
#[link_section = ".init_array"]
static AT_START: extern "C" fn() = {
    extern "C" fn allocate() {
        black_box(Box::new(0));
    }
    allocate
};

#[test]
fn malloc_on_one_thread() {
    black_box(unsafe { malloc(1) });
}

/// It sends on each row, and loses those that come after a timeout.
fn feed(rows: mpsc::Receiver<u32>, at_timeout: fn()) -> mpsc::Receiver<u32> {
    let (queue, batch) = mpsc::channel();
    thread::spawn(move || loop {
        match rows.recv_timeout(MINUTE) {
            Ok(row) => _ = queue.send(row),
            Err(mpsc::RecvTimeoutError::Timeout) => return at_timeout(),
            Err(_) => return,
        }
    });
    batch
}

fn fed(at_timeout: fn()) -> mpsc::Receiver<u32> {
    let (source, rows) = mpsc::channel();
    let batch = feed(rows, at_timeout);
    _ = source.send(1);
    batch
}

fn count_until_two_timeouts(rows: mpsc::Receiver<u32>) -> thread::JoinHandle<usize> {
    let next = move || rows.recv_timeout(MINUTE).or_else(|_| rows.recv_timeout(MINUTE)).ok();
    thread::spawn(move || std::iter::from_fn(next).count())
}

#[test]
fn timeout_twice() {
    let (source, rows) = mpsc::channel();
    let counter = count_until_two_timeouts(rows);
    _ = source.send(1);
    drop(source);
    assert_eq!(counter.join().unwrap(), 1);
}

#[test]
fn timeout_four_times() {
    let (source, rows) = mpsc::channel();
    let reader = thread::spawn(move || (0..4).any(|_| rows.recv_timeout(MINUTE).is_ok()));
    _ = source.send(1);
    assert!(reader.join().unwrap());
}

#[test]
fn deadline_on_one_thread() {
    assert!(Instant::now().elapsed() < MINUTE);
}

#[test]
fn timeout_and_a_reading_of_the_clock() {
    let rows = fed(|| ()).iter().count();
    black_box(Instant::now());
    assert!(rows == 1, "a row was lost");
}

#[test]
fn timeout_and_a_panic() {
    assert!(fed(|| black_box(None).unwrap()).iter().count() == 1);
}

#[test]
fn timeout_and_an_abort() {
    assert!(fed(|| std::process::abort()).iter().count() == 1);
}

#[test]
fn timeout_and_another_error() {
    fed(|| ()).recv().unwrap();
}
