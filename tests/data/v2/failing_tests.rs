//! The tests whose tokens are in `test-tokens.jsonl`. They are frozen.

#[cfg(all(test, not(loom)))]
mod on_std {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
    use std::sync::{mpsc, Arc, Condvar, Mutex};
    use std::time::{Duration, Instant};
    use std::{fs, thread};

    const MS: Duration = Duration::from_millis(1);

    fn both(a: impl FnOnce() + Send, b: impl FnOnce()) {
        thread::scope(|scope| {
            scope.spawn(a);
            b();
        });
    }

    fn in_a_race(act: impl FnOnce()) {
        let flag = AtomicBool::new(false);
        both(|| flag.store(true, SeqCst), || _ = flag.load(SeqCst).then(act));
    }

    #[test]
    fn lost_update() {
        let count = parking_lot::Mutex::new(0);
        let add = || {
            let seen = *count.lock();
            *count.lock() = seen + 1;
        };
        both(add, add);
        assert_eq!(count.into_inner(), 2);
    }

    #[test]
    fn lock_order() {
        let (a, b) = (Mutex::new(()), Mutex::new(()));
        both(|| drop((a.lock(), b.lock())), || drop((b.lock(), a.lock())));
    }

    #[test]
    fn lost_wakeup() {
        let (is_set, mutex, condvar) = (AtomicBool::new(false), Mutex::new(()), Condvar::new());
        let set = || {
            is_set.store(true, SeqCst);
            condvar.notify_one();
        };
        both(set, || _ = (!is_set.load(SeqCst)).then(|| drop(condvar.wait(mutex.lock().unwrap()))));
    }

    #[test]
    fn close_timeout() {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(1));
        assert_eq!(receiver.recv_timeout(2 * MS), Ok(1));
    }

    #[test]
    fn lease() {
        let granted = Instant::now();
        thread::spawn(move || assert!(granted.elapsed() < MS)).join().unwrap();
    }

    #[test]
    fn relaxed_flag() {
        let (data, flag) = (AtomicUsize::new(0), AtomicBool::new(false));
        let publish = || {
            data.store(1, Relaxed);
            flag.store(true, Relaxed);
        };
        both(publish, || assert!(!flag.load(Relaxed) || data.load(Relaxed) == 1));
    }

    #[test]
    fn polls_for_ever() {
        in_a_race(|| loop {
            thread::sleep(10 * MS);
        });
    }

    #[test]
    fn aborts() {
        in_a_race(|| std::process::abort());
    }

    #[test]
    fn lost_update_in_a_file() {
        let folder = std::env::temp_dir().join(format!("count-{}", std::process::id()));
        fs::create_dir(&folder).unwrap();
        let path = folder.join("count");
        fs::write(&path, "").unwrap();
        let add = || fs::write(&path, fs::read_to_string(&path).unwrap() + "x").unwrap();
        both(add, add);
        let count = fs::read(&path).unwrap().len();
        fs::remove_dir_all(folder).unwrap();
        assert_eq!(count, 2);
    }

    #[test]
    fn short_read() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let send = move || stream.write_all(b"a").and_then(|()| stream.write_all(b"b")).unwrap();
        let mut accepted = listener.accept().unwrap().0;
        both(send, || assert_eq!(accepted.read(&mut [0; 2]).unwrap(), 2));
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn tasks_race() {
        let count = Arc::new(AtomicUsize::new(0));
        let add = |count: Arc<AtomicUsize>| {
            tokio::spawn(async move { count.store(count.load(SeqCst) + 1, SeqCst) })
        };
        tokio::try_join!(add(count.clone()), add(count.clone())).unwrap();
        assert_eq!(count.load(SeqCst), 2);
    }
}

#[cfg(all(test, loom))]
mod on_loom {
    use loom::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use loom::sync::{Arc, Mutex};
    use loom::thread;

    #[test]
    fn lost_update() {
        loom::model(|| {
            let count = Arc::new(AtomicUsize::new(0));
            let add = |count: &AtomicUsize| count.store(count.load(SeqCst) + 1, SeqCst);
            let other = count.clone();
            let other = thread::spawn(move || add(&other));
            add(&count);
            other.join().unwrap();
            assert_eq!(count.load(SeqCst), 2);
        });
    }

    #[test]
    fn lock_order() {
        loom::model(|| {
            let locks = Arc::new((Mutex::new(()), Mutex::new(())));
            let theirs = locks.clone();
            let other = thread::spawn(move || drop((theirs.0.lock(), theirs.1.lock())));
            drop((locks.1.lock(), locks.0.lock()));
            other.join().unwrap();
        });
    }
}
