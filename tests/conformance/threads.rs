//! Threads, their locals, and time.

programs! {
    use {
        crate::TICK,
        lib::panic::{catch_unwind, resume_unwind},
        lib::sync::atomic::{AtomicBool, Ordering::SeqCst},
        lib::sync::{mpsc, Arc},
        lib::time::Instant,
        lib::{thread, thread_local},
        std::cell::Cell,
    };

    join_waits_for_thread_locals_and_a_scope_does_not: [(false, true), (true, true)] {
        struct Raises(Arc<AtomicBool>, mpsc::Sender<()>);
        impl Drop for Raises {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
                let _ = self.1.send(());
            }
        }
        thread_local!(static LOCAL: Cell<Option<Raises>> = const { Cell::new(None) });
        let ([scoped, joined], (tx, rx)) = (<[Arc<AtomicBool>; 2]>::default(), mpsc::channel());
        thread::scope(|s| drop(s.spawn(|| LOCAL.set(Some(Raises(scoped.clone(), tx.clone()))))));
        let after_scope = scoped.load(SeqCst);
        rx.recv().unwrap();
        let raises = Raises(joined.clone(), tx);
        thread::spawn(|| LOCAL.set(Some(raises))).join().unwrap();
        (after_scope, joined.load(SeqCst))
    }

    a_local_without_a_destructor_stays: [true] {
        struct Looks(mpsc::Sender<bool>);
        impl Drop for Looks {
            fn drop(&mut self) {
                self.0.send(PLAIN.try_with(Cell::get) == Ok(1)).unwrap();
            }
        }
        thread_local! {
            static LOOKS: Cell<Option<Looks>> = const { Cell::new(None) };
            static PLAIN: Cell<u8> = const { Cell::new(0) };
        }
        let (tx, rx) = mpsc::channel();
        thread::spawn(|| (LOOKS.set(Some(Looks(tx))), PLAIN.set(1))).join().unwrap();
        rx.recv().unwrap()
    }

    an_initialiser_may_use_any_name_and_set_skips_it: [(4, 5)] {
        fn make() -> u8 {
            4
        }
        thread_local! {
            static MADE: u8 = make();
            static SKIPPED: Cell<u8> = panic!("initialised");
        }
        SKIPPED.set(5);
        (MADE.with(|made| *made), SKIPPED.get())
    }

    whoever_lets_go_last_drops_the_result: [false, true] {
        struct Tells(mpsc::Sender<thread::ThreadId>);
        impl Drop for Tells {
            fn drop(&mut self) {
                self.0.send(thread::current().id()).unwrap();
            }
        }
        let (tx, rx) = mpsc::channel();
        drop(thread::spawn(|| Tells(tx)));
        rx.recv().unwrap() == thread::current().id()
    }

    a_thread_that_joins_itself_panics: [true] {
        let (tx, rx) = mpsc::channel::<thread::JoinHandle<()>>();
        let (verdict, verdicts) = mpsc::channel();
        let body = move || {
            let own = std::panic::AssertUnwindSafe(rx.recv().unwrap());
            verdict.send(catch_unwind(move || drop({ own }.0.join())).is_err()).unwrap();
        };
        tx.send(thread::spawn(body)).unwrap();
        verdicts.recv().unwrap()
    }

    a_scope_reports_only_unjoined_panics: [[false, true]] {
        [true, false].map(|joins| {
            let spawn_one = || thread::scope(|s| {
                let child = s.spawn(|| resume_unwind(Box::new(())));
                joins && matches!(child.join(), Ok(()))
            });
            catch_unwind(spawn_one).is_err()
        })
    }

    a_name_with_a_nul_panics: [true] {
        catch_unwind(|| thread::Builder::new().name("a\0".into()).spawn(|| ()).is_ok()).is_err()
    }

    a_stack_that_cannot_be_had_is_an_error: [(true, 1)] {
        let refused = thread::Builder::new().stack_size(1 << 50).spawn(|| 0).is_err();
        (refused, thread::scope(|s| s.spawn(|| 1).join().unwrap()))
    }

    park_may_return_before_its_unpark: [false, true] {
        let flag = Arc::new(AtomicBool::new(false));
        let theirs = flag.clone();
        let parker = thread::spawn(move || {
            thread::park();
            theirs.load(SeqCst)
        });
        flag.store(true, SeqCst);
        parker.thread().unpark();
        parker.join().unwrap()
    }

    a_sleep_ends_past_its_deadline: [true] {
        let deadline = Instant::now() + TICK;
        thread::sleep_ms(1);
        Instant::now() > deadline
    }

    time_never_runs_backwards_between_threads: [true] {
        let (tx, rx) = mpsc::channel();
        thread::scope(|s| {
            s.spawn(|| (thread::sleep(TICK), tx.send(Instant::now())));
            rx.recv().unwrap() <= Instant::now()
        })
    }
}
