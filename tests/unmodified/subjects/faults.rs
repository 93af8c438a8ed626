//! Pairs of tests that differ only when a timeout fires or a call fails. Each `bug` is to fail under `--faults`.

#![cfg(test)]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{mpsc, Arc, Condvar, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

const MINUTE: Duration = Duration::from_secs(60);

macro_rules! pair {
    ($(#[$test:meta])? $($is_async:ident)?: $call:ident => $run:expr) => {
        $(#[$test])?
        $($is_async)? fn bug() -> io::Result<()> {
            let $call = case(true);
            $run
        }

        $(#[$test])?
        $($is_async)? fn fixed() -> io::Result<()> {
            let $call = case(false);
            $run
        }
    };
}

/// A feeder gives up and closes its queue, so the consumer gets a short batch.
mod feeder {
    use super::*;

    fn case(is_buggy: bool) -> io::Result<()> {
        let ((source, rows), (queue, batch)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || loop {
            match rows.recv_timeout(MINUTE) { // The feeder waits.
                Ok(row) => _ = queue.send(Ok(row)),
                Err(error @ mpsc::RecvTimeoutError::Timeout) if !is_buggy => return drop(queue.send(Err(error))),
                Err(_) => return,
            }
        });
        (0..2).for_each(|row| _ = source.send(row));
        drop(source);
        assert_eq!(batch.iter().collect::<Result<Vec<_>, _>>().unwrap(), [0, 1]);
        Ok(())
    }

    pair!(#[test] : result => result);
}

/// A worker retires although a job came as it timed out. The test's own timeout is only a watchdog.
mod idle_worker {
    use super::*;

    /// The jobs, and whether there is a worker.
    type Pool = (Mutex<(Vec<mpsc::Sender<()>>, bool)>, Condvar);

    fn work((state, wake): &Pool, is_buggy: bool) {
        let mut state = state.lock().unwrap();
        loop {
            state.0.drain(..).for_each(|job| _ = job.send(()));
            let (next, wait) = wake.wait_timeout(state, MINUTE).unwrap();
            state = next;
            if wait.timed_out() && (is_buggy || state.0.is_empty()) {
                return state.1 = false;
            }
        }
    }

    fn case(is_buggy: bool) -> io::Result<()> {
        let pool = Arc::<Pool>::default();
        for _ in 0..2 {
            let (job, done) = mpsc::channel();
            let mut state = pool.0.lock().unwrap();
            state.0.push(job);
            pool.1.notify_one();
            if !std::mem::replace(&mut state.1, true) {
                let pool = pool.clone();
                thread::Builder::new().spawn(move || work(&pool, is_buggy))?;
            }
            drop(state);
            done.recv_timeout(MINUTE / 6).expect("the job has run");
        }
        Ok(())
    }

    pair!(#[test] : result => result);
}

/// A writer ends at an error, and its user waits for ever for it to catch up.
mod dead_writer {
    use super::*;

    fn case(is_buggy: bool) -> io::Result<()> {
        let (mut file, (sender, written)) = (fs::File::create("log")?, mpsc::channel());
        let own = sender.clone();
        thread::spawn(move || match file.write_all(b"a line") {
            Err(_) if is_buggy => {}
            result => _ = own.send(result),
        });
        written.recv().unwrap()
    }

    pair!(#[test] : result => result);
}

/// An error looks like the end of the file.
mod reader {
    use super::*;

    fn case(is_buggy: bool) -> io::Result<()> {
        let (file, (sender, lines)) = (fs::File::open("Cargo.toml")?, mpsc::sync_channel(1));
        let mut read = BufReader::new(file).lines().take_while(move |line| line.is_ok() || !is_buggy);
        thread::spawn(move || read.try_for_each(|line| sender.send(line)));
        assert!(lines.iter().collect::<io::Result<Vec<_>>>()?.contains(&"[package]".to_owned()));
        Ok(())
    }

    pair!(#[test] : result => result);
}

mod short_write {
    use super::*;

    fn case(is_buggy: bool) -> io::Result<()> {
        let ((mut ours, mut theirs), mut text) = (std::os::unix::net::UnixStream::pair()?, String::new());
        let sender = thread::spawn(move || if is_buggy { ours.write(b"a message").map(drop) } else { ours.write_all(b"a message") });
        theirs.read_to_string(&mut text)?;
        sender.join().unwrap()?;
        assert_eq!(text, "a message");
        Ok(())
    }

    pair!(#[test] : result => result);
}

mod interrupted_read {
    use super::*;

    fn case(is_buggy: bool) -> io::Result<()> {
        let ((mut pipe, mut writer), mut byte) = (io::pipe()?, [0]);
        writer.write_all(&[7])?;
        match is_buggy {
            true => _ = pipe.read(&mut byte),
            false => pipe.read_exact(&mut byte)?,
        }
        assert_eq!(byte, [7]);
        Ok(())
    }

    pair!(#[test] : result => result);
}

mod missing_thread {
    use super::*;

    fn case(is_buggy: bool) -> io::Result<()> {
        let (sender, results) = mpsc::channel();
        match thread::Builder::new().spawn(move || sender.send(1)) {
            Err(error) if !is_buggy => return Err(error),
            _ => assert_eq!(results.iter().count(), 1),
        }
        Ok(())
    }

    pair!(#[test] : result => result);
}

/// The feeder again, as a task whose source is slow.
mod tokio_timeout {
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    async fn case(is_buggy: bool) -> io::Result<()> {
        let ((source, mut rows), (queue, mut batch)) = (unbounded_channel(), unbounded_channel());
        tokio::spawn(async move {
            loop {
                match tokio::time::timeout(MINUTE / 6, rows.recv()).await {
                    Ok(Some(row)) => _ = queue.send(Ok(row)),
                    Err(elapsed) if !is_buggy => return drop(queue.send(Err(elapsed))),
                    _ => return,
                }
            }
        });
        thread::spawn(move || (0..2).for_each(|row| _ = source.send(row)));
        let mut all = Vec::new();
        while let Some(row) = batch.recv().await {
            all.push(row?);
        }
        assert_eq!(all, [0, 1]);
        Ok(())
    }

    pair!(#[tokio::test] async: future => future.await);
}

/// tokio writes a file in the background, and only `flush` tells of an error.
mod tokio_file {
    use tokio::io::AsyncWriteExt;

    use super::*;

    async fn case(is_buggy: bool) -> io::Result<()> {
        let mut file = tokio::fs::File::create("journal").await?;
        file.write_all(b"an entry").await?;
        match file.flush().await {
            Err(error) if !is_buggy => return Err(error),
            _ => assert_eq!(tokio::fs::read("journal").await?, b"an entry"),
        }
        Ok(())
    }

    pair!(#[tokio::test] async: future => future.await);
}

/// No fault may make these fail.
/// The data has the word "Error", and a file that was never saved is not found.
mod unsaved_file {
    use super::*;

    fn save(path: &str, is_buggy: bool) -> io::Result<()> {
        fs::write("unsaved.part", "Error")?;
        fs::rename("unsaved.part", path).or_else(|error| if is_buggy { Ok(()) } else { Err(error) })
    }

    #[test]
    fn bug() {
        save("unsaved", true).unwrap();
        assert_eq!(fs::read_to_string("unsaved").unwrap(), "Error");
    }

    #[test]
    fn fixed() {
        save("unsaved", false).unwrap();
        assert_eq!(fs::read_to_string("unsaved").unwrap(), "Error");
    }
}

/// A loop waits in slices, and makes up an answer at its deadline. The repair backs off before it gives up.
mod sliced_wait {
    use super::*;

    fn case(is_buggy: bool) -> io::Result<()> {
        let ((sender, answers), start) = (mpsc::channel(), Instant::now());
        thread::spawn(move || sender.send("Error"));
        let mut slices = (0..).take_while(|_| start.elapsed() < MINUTE / 2);
        let answer = slices.find_map(|_| answers.recv_timeout(MINUTE / 60).ok());
        if answer.is_none() && !is_buggy {
            let (_open, stop) = mpsc::channel::<()>();
            return stop.recv_timeout(MINUTE / 300).map_err(io::Error::other);
        }
        assert_eq!(answer.unwrap_or_default(), "Error");
        Ok(())
    }

    pair!(#[test] : result => result);
}

mod sound {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn load() -> io::Result<String> {
        fs::read_to_string("Cargo.toml")
    }

    #[test]
    fn with_an_error_that_it_asserts_on() {
        assert!(load().is_ok());
        assert_eq!(load().map_or_else(|error| error.to_string(), |_| String::new()), "");
        assert_eq!(load().map_err(|error| error.kind()).map(drop), Ok(()));
        thread::scope(|scope| _ = scope.spawn(|| load().unwrap_or_else(|error| panic!("{error}"))));
    }

    fn open_missing() -> io::Result<fs::File> {
        fs::File::open("missing")
    }

    #[test]
    fn with_an_error_that_it_expects() {
        assert_eq!(open_missing().unwrap_err().kind(), io::ErrorKind::NotFound);
    }

    fn start_idler(jobs: mpsc::Receiver<()>) -> thread::JoinHandle<()> {
        thread::spawn(move || _ = jobs.recv_timeout(MINUTE))
    }

    fn start_watchdog(stop: mpsc::Receiver<()>) -> thread::JoinHandle<()> {
        thread::spawn(move || {
            if stop.recv_timeout(MINUTE) == Err(mpsc::RecvTimeoutError::Timeout) {
                std::process::exit(1);
            }
        })
    }

    #[test]
    fn with_a_watchdog_that_exits() {
        let (sender, stop) = mpsc::channel();
        let watchdog = start_watchdog(stop);
        drop(sender);
        watchdog.join().unwrap();
    }

    #[test]
    fn with_a_limit_on_its_time() {
        let ((sender, jobs), start) = (mpsc::channel(), Instant::now());
        let idler = start_idler(jobs);
        drop(sender);
        idler.join().unwrap();
        assert!(start.elapsed() < MINUTE);
    }

    #[test]
    fn with_a_call_of_its_own() {
        assert!(fs::read("Cargo.toml").ok().is_some());
    }

    #[tokio::test]
    async fn with_a_sleep_that_orders_a_thread() {
        let thread = thread::spawn(|| ());
        tokio::time::sleep(Duration::from_millis(50)).await;
        assert!(thread.is_finished());
    }

    #[tokio::test]
    async fn with_a_connection() -> io::Result<()> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let mut client = tokio::net::TcpStream::connect(listener.local_addr()?).await?;
        let (mut server, mut bytes) = (listener.accept().await?.0, [0; 9]);
        tokio::try_join!(server.read_exact(&mut bytes), client.write_all(b"a message"))?;
        assert_eq!(&bytes, b"a message");
        Ok(())
    }

    fn load_all<const N: usize>(loads: [fn() -> io::Result<String>; N]) {
        loads.iter().for_each(|load| drop(load()));
    }

    #[test]
    fn with_many_places() {
        load_all([|| load(), || load().map(|text| text + "a"), || load().map(|text| text + "b")]);
    }
}
