//! Tests of plain memory. Each module's name is what its tests are to get.

#![cfg(test)]

use std::cell::{Cell, UnsafeCell};
use std::hint::black_box;
use std::sync::atomic::{fence, AtomicBool, AtomicPtr, AtomicUsize, Ordering, Ordering::*};
use std::sync::{mpsc, Arc, Barrier, Condvar, Mutex, OnceLock, RwLock};
use std::{ptr, thread};

#[derive(Default)]
struct Racy<T>(UnsafeCell<T>);

unsafe impl<T> Sync for Racy<T> {}

impl<T> Racy<T> {
    fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    fn get(&self) -> *mut T {
        self.0.get()
    }
}

impl<T: Copy> Racy<T> {
    #[inline(always)]
    fn peek(&self) -> T {
        black_box(unsafe { *self.get() })
    }

    #[inline]
    fn poke(&self, value: T) {
        unsafe { *self.get() = value }
    }
}

fn both<A: Send, B>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (a, b) = (scope.spawn(a), b());
        (a.join().unwrap(), b)
    })
}

fn publish(store: Ordering, load: Ordering) {
    let (data, is_ready) = (Racy::new(0u32), AtomicBool::new(false));
    both(|| (data.poke(7), is_ready.store(true, store)), || is_ready.load(load).then(|| data.peek()));
}

/// A box that was freed.
fn dangling<T>(value: T) -> *mut T {
    let pointer = black_box(Box::into_raw(Box::new(value)));
    drop(unsafe { Box::from_raw(pointer) });
    black_box(pointer)
}

mod race {
    use super::*;

    #[test]
    fn with_a_read_by_the_kernel() {
        use std::io::{Read, Write};
        let (byte, (mut reader, mut writer)) = (Racy::new([0u8]), std::io::pipe().unwrap());
        writer.write_all(b"a").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| reader.read(unsafe { &mut *byte.get() }).unwrap());
            black_box(unsafe { (*byte.get())[0] });
        });
    }

    /// An optimised build has no such read.
    #[cfg(debug_assertions)]
    #[test]
    fn with_a_copy_that_is_only_put_in_a_variable() {
        let data = Racy::new([0u64; 3]);
        both(|| { let _copy = unsafe { *data.get() }; }, || unsafe { (*data.get())[1] = 1 });
    }

    #[test]
    fn on_a_static() {
        static mut COUNT: u32 = 0;
        let add = || unsafe { (&raw mut COUNT).write_volatile((&raw const COUNT).read_volatile() + 1) };
        both(add, add);
    }

    #[test]
    fn for_want_of_acquire() {
        publish(Release, Relaxed);
    }

    #[test]
    fn for_want_of_release() {
        publish(Relaxed, Acquire);
    }

    #[test]
    fn through_a_third_thread() {
        let (data, first, second) = (Racy::new(0u8), AtomicBool::new(false), AtomicBool::new(false));
        both(
            || (data.poke(1), first.store(true, Release)),
            || both(|| second.store(first.load(Relaxed), Release), || second.load(Relaxed).then(|| data.peek())),
        );
    }

    /// Only some schedules share this frame, and it is deep.
    #[test]
    fn late_and_deep_in_a_stack() {
        #[inline(never)]
        fn below(levels: u32, work: &dyn Fn()) {
            let padding = black_box([0u8; 1_000]);
            if levels == 0 { work() } else { below(levels - 1, work) }
            black_box(&padding);
        }
        let (shared, is_done) = (AtomicPtr::new(ptr::null_mut()), Barrier::new(2));
        let lend = || {
            let local = Racy::new(0u64);
            shared.store(ptr::from_ref(&local).cast_mut(), Release);
            local.poke(1);
            is_done.wait();
        };
        let look = || (unsafe { shared.load(Acquire).as_ref() }.map(Racy::<u64>::peek), is_done.wait());
        both(|| below(20, &lend), look);
    }

    #[test]
    fn between_a_free_and_a_read() {
        let (block, was_read) = (AtomicPtr::new(Box::into_raw(Box::new(7u64))), AtomicBool::new(false));
        both(
            || was_read.load(Relaxed).then(|| drop(unsafe { Box::from_raw(block.load(Relaxed)) })),
            || (black_box(unsafe { *block.load(Relaxed) }), was_read.store(true, Relaxed)),
        );
    }

    #[test]
    fn between_making_an_atomic_and_loading_it() {
        let slot = AtomicPtr::new(ptr::null_mut());
        both(
            || slot.store(Box::into_raw(Box::new(AtomicUsize::new(1))), Release),
            || unsafe { slot.load(Relaxed).as_ref() }.map(|made: &AtomicUsize| made.load(SeqCst)),
        );
    }

    /// The stand-ins have copies of these functions too, which are not instrumented.
    #[test]
    fn inside_a_generic_function_of_stds() {
        let cell = Racy::new(Cell::new(0usize));
        let replace = || black_box(unsafe { &*cell.get() }).replace(1);
        both(replace, replace);
    }

    #[test]
    fn in_one_byte_of_a_copy() {
        let bytes = Racy::new([0u8; 1_000]);
        both(|| unsafe { *black_box(bytes.get().cast::<u8>().add(777)) = 1 }, || _ = bytes.peek());
    }

    #[test]
    fn among_readers_of_a_lock() {
        let lock = RwLock::new(Racy::new(0u16));
        both(|| lock.read().unwrap().poke(1), || lock.read().unwrap().poke(2));
    }

    /// std has a copy of this function for bytes.
    #[test]
    fn between_two_copies_of_a_slice() {
        let bytes = Racy::new(vec![0u8; 100]);
        let copy = || unsafe { &mut *bytes.get() }.copy_from_slice(black_box(&[1; 100]));
        both(copy, copy);
    }

    #[test]
    fn with_a_comparison() {
        let bytes = Racy::new(vec![0u8; 100]);
        let bytes = || unsafe { &mut *bytes.get() };
        both(|| bytes()[50] = 1, || black_box(bytes()[..] == black_box(vec![1; 100])[..]));
    }

    #[test]
    fn with_the_zeroes_of_an_allocation() {
        let slot = AtomicPtr::new(ptr::null_mut());
        both(
            || slot.store(vec![0u64; 8].leak().as_mut_ptr(), Relaxed),
            || black_box(unsafe { slot.load(Relaxed).as_ref() }.copied()),
        );
    }

    #[test]
    fn between_an_unlock_and_a_free() {
        let (lock, is_held) = (AtomicPtr::new(Box::into_raw(Box::new(Mutex::new(())))), AtomicBool::new(false));
        both(
            || drop((unsafe { &*lock.load(Relaxed) }.lock(), is_held.store(true, Release))),
            || is_held.load(Acquire).then(|| drop(unsafe { Box::from_raw(lock.load(Relaxed)) })),
        );
    }

    #[test]
    fn behind_a_relaxed_count() {
        let own = Arc::new(Racy::new(0));
        let other = own.clone();
        both(move || other.poke(1), || (Arc::strong_count(&own) == 1).then(|| own.peek()));
    }

    #[test]
    fn on_a_thread_local() {
        thread_local!(static LOCAL: Racy<u32> = Racy::new(0));
        LOCAL.with(|local| both(|| local.poke(1), || local.peek()));
    }
}

mod use_after_free {
    use super::*;

    #[test]
    fn a_read_with_one_thread() {
        black_box(unsafe { *dangling(7u64) });
    }

    #[test]
    fn a_write_far_into_a_large_block() {
        let mut block = vec![0u8; 1 << 20];
        let inside = black_box(unsafe { block.as_mut_ptr().add(700_000) });
        drop(block);
        unsafe { inside.write(1) };
    }

    #[test]
    fn a_comparison_inside_the_c_library() {
        assert!(unsafe { black_box(&(&*dangling([b'a'; 64]))[..]) } != black_box(&[b'b'; 64][..]));
    }

    #[test]
    fn a_lock() {
        drop(unsafe { &*dangling(Mutex::new(())) }.lock());
    }

    #[test]
    fn a_second_free() {
        drop(unsafe { Box::from_raw(dangling(7u64)) });
    }

    #[test]
    fn a_clone_of_an_arc_that_is_swapped_out() {
        let slot = AtomicPtr::new(Arc::into_raw(Arc::new(1u64)).cast_mut());
        let load = || unsafe {
            let pointer = slot.load(SeqCst);
            Arc::increment_strong_count(pointer);
            drop(Arc::from_raw(pointer));
        };
        both(load, || unsafe { drop(Arc::from_raw(slot.swap(Arc::into_raw(Arc::new(2)).cast_mut(), SeqCst))) });
    }

    #[test]
    fn a_clone_of_an_arc() {
        let owner = Arc::new(());
        let pointer = black_box(Arc::as_ptr(&owner));
        thread::spawn(move || drop(owner)).join().unwrap();
        unsafe { Arc::increment_strong_count(pointer) };
    }
}

mod panic {
    use super::*;

    #[test]
    fn neither_owner_gets_the_value() {
        let first = Arc::new(7);
        let second = first.clone();
        let (a, b) = both(|| Arc::try_unwrap(first).ok(), || Arc::try_unwrap(second).ok());
        assert_eq!(a.or(b), Some(7));
    }

    #[test]
    fn the_wrong_thread_drops_last() {
        struct Bound(thread::ThreadId);
        impl Drop for Bound {
            fn drop(&mut self) {
                WAS_OWN.store(self.0 == thread::current().id(), Relaxed);
            }
        }
        static WAS_OWN: AtomicBool = AtomicBool::new(false);
        let first = Arc::new(Bound(thread::current().id()));
        let second = first.clone();
        both(|| drop(first), || drop(second));
        assert!(!WAS_OWN.load(Relaxed));
    }

    #[test]
    fn an_address_comes_back() {
        let current = Mutex::new(Box::new([1u64; 4]));
        let address = || ptr::from_ref(&**current.lock().unwrap()).addr();
        let first = address();
        both(address, || (2..4).for_each(|value| *current.lock().unwrap() = Box::new([value; 4])));
        assert_ne!(address(), first);
    }

    /// The other three loads are stale in most samples that find it.
    #[test]
    fn one_stale_read_of_four_matters() {
        let (values, is_ready) = ([0; 4].map(AtomicUsize::new), AtomicBool::new(false));
        both(
            || (values.iter().for_each(|value| value.store(1, Relaxed)), is_ready.store(true, Relaxed)),
            || is_ready.load(Relaxed).then(|| assert_eq!(values.each_ref().map(|value| value.load(Relaxed))[2], 1)),
        );
    }
}

mod passed {
    use super::*;

    extern "C" {
        fn malloc(size: usize) -> *mut u8;
        fn mmap(at: usize, size: usize, protection: i32, flags: i32, file: i32, offset: i64) -> *mut u8;
    }

    #[test]
    fn a_buffer_is_free_once_its_bytes_have_arrived() {
        use std::io::{Read, Write};
        let (byte, (mut reader, mut writer)) = (Racy::new([0u8]), std::io::pipe().unwrap());
        thread::scope(|scope| {
            scope.spawn(|| writer.write(unsafe { &*byte.get() }).unwrap());
            reader.read_exact(&mut [0]).unwrap();
            unsafe { (*byte.get())[0] = 1 };
        });
    }

    fn write_twice(block: *mut u8) {
        let address = block as usize;
        let write = move || unsafe { (address as *mut u8).write(1) };
        thread::scope(|scope| (scope.spawn(write), write()).1);
    }

    #[test]
    fn unchecked_from_malloc() {
        write_twice(unsafe { malloc(1) });
    }

    #[test]
    fn unchecked_from_mmap() {
        write_twice(unsafe { mmap(0, 4096, 3, 0x22, -1, 0) });
    }

    #[test]
    fn release_and_acquire() {
        publish(Release, Acquire);
    }

    #[test]
    fn neighbouring_bytes() {
        let bytes = [0u8; 2].map(Racy::new);
        both(|| bytes[0].poke(1), || bytes[1].poke(1));
    }

    #[test]
    fn an_atomic_inside_an_option() {
        let count = black_box(Some(AtomicUsize::new(0)));
        let add = || black_box(&count).as_ref().map(|count| count.fetch_add(1, Relaxed));
        both(add, add);
    }

    #[test]
    fn a_seqlock() {
        let (stamp, data) = (AtomicUsize::new(0), Racy::new([0u32; 2]));
        let write = || (stamp.store(1, Relaxed), fence(Release), data.poke([7; 2]), stamp.store(2, Release));
        let read = || {
            let (before, value) = (stamp.load(Acquire), unsafe { data.get().read_volatile() });
            fence(Acquire);
            assert!(before != 0 || stamp.load(Relaxed) != 0 || value == [0; 2]);
        };
        both(write, read);
    }

    #[test]
    fn messages_that_are_read_and_that_are_not() {
        for (sender, receiver) in [0, 2].map(mpsc::sync_channel) {
            let send = move || (0..2).for_each(|number| _ = sender.send(number.to_string()));
            both(send, move || receiver.recv().unwrap().len());
        }
    }

    #[test]
    fn a_condvar_and_a_once() {
        let (text, is_set, once) = (Mutex::new(String::new()), Condvar::new(), OnceLock::new());
        let length = || once.get_or_init(|| vec![1, 2]).len();
        both(
            || (length(), text.lock().unwrap().push('a'), is_set.notify_one()),
            || (length(), is_set.wait_while(text.lock().unwrap(), |text| text.is_empty()).unwrap().clone()),
        );
    }

    #[test]
    fn results_and_panics_that_nobody_takes() {
        let turn = Arc::new(Mutex::new(()));
        let own = turn.clone();
        let handle = thread::spawn(move || -> u8 { std::panic::resume_unwind(Box::new(own.lock().is_ok().to_string())) });
        drop((turn.lock(), handle));
        drop((thread::spawn(|| vec![1]), turn.lock()));
    }

    #[test]
    fn a_panic_hook() {
        let other = thread::spawn(|| std::panic::catch_unwind(|| panic!("on purpose")).is_err());
        let captured = vec![1u8];
        std::panic::set_hook(Box::new(move |_| _ = black_box(captured[0])));
        drop(std::panic::take_hook());
        other.join().unwrap();
    }

    /// The stand-ins have a copy of this type's destructor.
    #[test]
    fn a_weak_pointer_to_text() {
        let owner = Arc::<str>::from("text");
        let weak = Arc::downgrade(&owner);
        both(move || owner.chars().count(), move || weak.upgrade().map(|text| text.len()));
    }

    /// Each stack is used again, by a thread that knows nothing of the one before.
    #[test]
    fn threads_that_nobody_joins() {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        for number in 0..3 {
            thread::spawn(move || (Racy::new(0).poke(number), COUNT.fetch_add(1, Relaxed)));
            COUNT.load(Relaxed);
        }
    }

    #[test]
    fn a_wait_to_be_the_last_owner() {
        let mut own = Arc::new(Racy::new(0));
        let other = own.clone();
        thread::spawn(move || other.poke(1));
        while Arc::get_mut(&mut own).is_none() {}
        assert_eq!(own.peek(), 1);
    }

    #[test]
    fn clones_cost_a_proof_nothing() {
        let shared = Arc::new(AtomicUsize::new(0));
        let add = || drop((0..3).map(|_| shared.clone()).inspect(|own| _ = own.fetch_add(1, SeqCst)).collect::<Vec<_>>());
        both(add, add);
        assert_eq!(Arc::try_unwrap(shared).unwrap().into_inner(), 6);
    }
}
