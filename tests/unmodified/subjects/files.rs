//! Tests that use files, for `selvedge test` to run. Each module is named for what it should say.
//! The crate has `data/config`, which holds "precious", and `data/link`, which leads to it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, SystemTime};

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

fn config() -> String {
    fs::read_to_string("data/config").unwrap()
}

/// The first bytes of a file, through a new shared mapping.
fn map(file: &File) -> &'static AtomicBool {
    let (rights, descriptor) =
        (libc::PROT_READ | libc::PROT_WRITE, std::os::fd::AsRawFd::as_raw_fd(file));
    unsafe { &*libc::mmap(std::ptr::null_mut(), 1, rights, libc::MAP_SHARED, descriptor, 0).cast() }
}

fn zeroed_file() -> File {
    let file = File::options().read(true).write(true).create_new(true).open("zeros").unwrap();
    file.set_len(1).map(|()| file).unwrap()
}

/// Moves the real file aside, and puts it back when dropped.
struct Backup;

impl Backup {
    fn new() -> Self {
        assert_eq!(config(), "precious");
        fs::rename("data/config", "data/config.bak").unwrap();
        fs::write("data/config", "for the test").unwrap();
        Self
    }
}

impl Drop for Backup {
    fn drop(&mut self) {
        fs::rename("data/config.bak", "data/config").unwrap();
    }
}

/// Runs before `main`, and before most constructors.
#[used]
#[link_section = ".init_array.00001"]
static AT_START: extern "C" fn() = {
    extern "C" fn start_a_log() {
        fs::write("data/log", "started").unwrap();
    }
    start_a_log
};

mod passed {
    use super::*;
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    #[test]
    fn restores_its_backup() {
        let _backup = Backup::new();
        in_a_race(|| assert_eq!(config(), "for the test"));
    }

    #[test]
    fn every_schedule_sees_the_real_file() {
        let append =
            |path| File::options().append(true).open(path).unwrap().write_all(b"!").unwrap();
        both(|| append("data/link"), || append("data/log"));
        assert_eq!([config(), fs::read_to_string("data/log").unwrap()], ["precious!", "started!"]);
    }

    #[test]
    fn removes_everything() {
        in_a_race(|| fs::remove_dir_all("data").unwrap());
    }

    #[test]
    fn times_follow_the_clock() {
        let age = || fs::metadata("new").unwrap().modified().unwrap().elapsed().unwrap().as_secs();
        both(|| fs::write("new", "x").unwrap(), || ());
        assert_eq!(age(), 0);
        thread::sleep(Duration::from_secs(3_600));
        assert_eq!(age(), 3_600);
        File::open("new").unwrap().set_modified(SystemTime::now()).unwrap();
        assert_eq!(age(), 0);
    }

    #[test]
    fn a_lock_on_a_real_file_makes_a_thread_wait() {
        let add = || {
            let lock = File::open("data/config").unwrap();
            lock.lock().unwrap();
            fs::write("data/config", config() + "+").unwrap();
        };
        both(add, add);
        assert_eq!(config(), "precious++");
    }

    #[test]
    fn a_range_lock_makes_a_thread_wait() {
        let add = || {
            let file = File::options().write(true).open("data/config").unwrap();
            let range = libc::flock {
                l_type: libc::F_WRLCK as i16,
                l_whence: 0,
                l_start: 0,
                l_len: 1,
                l_pid: 0,
            };
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file);
            assert_eq!(unsafe { libc::fcntl(descriptor, libc::F_OFD_SETLKW, &range) }, 0);
            fs::write("data/config", config() + "+").unwrap();
        };
        both(add, add);
        assert_eq!(config(), "precious++");
    }

    #[test]
    fn sockets_have_paths() {
        let folder = tempfile::tempdir().unwrap();
        let [path, first, second] =
            ["stream", "first", "second"].map(|name| folder.path().join(name));
        let listener = UnixListener::bind(&path).unwrap();
        assert_eq!(listener.local_addr().unwrap().as_pathname(), Some(&*path));
        assert_eq!(UnixListener::bind(&path).unwrap_err().kind(), std::io::ErrorKind::AddrInUse);
        let receive = || assert_eq!(listener.accept().unwrap().0.read(&mut [0]).unwrap(), 1);
        both(|| UnixStream::connect(&path).unwrap().write_all(b"x").unwrap(), receive);
        let sockets = [&first, &second].map(|path| UnixDatagram::bind(path).unwrap());
        sockets[0].send_to(b"x", &second).unwrap();
        assert_eq!(sockets[1].recv_from(&mut [0]).unwrap().1.as_pathname(), Some(&*first));
    }

    #[test]
    fn removed_files_are_released() {
        let limit = libc::rlimit { rlim_cur: 1_500, rlim_max: 1_500 };
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) };
        let mut kept = tempfile::tempfile().unwrap();
        let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
        let before = descriptors();
        (0..1_000).for_each(|_| drop(tempfile::NamedTempFile::new().unwrap()));
        (0..1_000).for_each(|_| drop(fs::read_dir(tempfile::tempdir().unwrap().keep()).unwrap()));
        kept.write_all(b"still here").unwrap();
        assert_eq!((kept.metadata().unwrap().len(), descriptors()), (10, before));
    }

    #[test]
    fn c_reads_the_time_zone_under_its_own_lock() {
        let local = || unsafe { _ = libc::localtime_r(&0, &mut std::mem::zeroed()) };
        both(|| in_a_race(local), local);
    }

    #[test]
    fn unmapping_releases_a_lock() {
        let file = zeroed_file();
        file.lock().unwrap();
        let start = map(&file);
        drop(file);
        let unmap = || _ = unsafe { libc::munmap(start.as_ptr().cast(), 1) };
        both(unmap, || File::open("zeros").unwrap().lock().unwrap());
    }

    #[test]
    fn the_views_descriptors_are_out_of_the_way() {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 64, ..limit }) };
        let close_all = || (100..2_000).filter(|&own| unsafe { libc::close(own) } == 0).count();
        // The process may have inherited some.
        close_all();
        (0..100).for_each(|name| fs::write(name.to_string(), "kept").unwrap());
        assert_eq!(close_all(), 0);
        assert_eq!(fs::read("99").unwrap(), b"kept");
        fs::read_dir("/proc/self/fd")
            .unwrap()
            .for_each(|link| drop(link.unwrap().path().read_link().unwrap()));
    }

    #[test]
    fn blocks_every_signal() {
        unsafe {
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        }
        assert!(fs::read_dir("data").unwrap().count() >= 2);
    }
}

mod failed {
    use super::*;

    #[test]
    fn aborts_with_a_backup() {
        let _backup = Backup::new();
        in_a_race(|| std::process::abort());
    }

    #[test]
    fn alone_with_a_backup() {
        std::mem::forget(Backup::new());
        panic!("it is run again outside the model");
    }

    #[test]
    fn writes_a_snapshot() {
        fs::write(std::env::temp_dir().join("draft"), "outside").unwrap();
        in_a_race(|| fs::write("data/total.snap.new", "2").map(|()| panic!()).unwrap());
    }

    #[test]
    fn races_through_two_mappings() {
        let file = zeroed_file();
        let (first, second) = (map(&file), map(&file));
        let blink = || [true, false].into_iter().for_each(|value| first.store(value, SeqCst));
        both(blink, || assert!(!second.load(SeqCst) || second.load(SeqCst)));
    }

    #[test]
    fn races_with_a_look_at_the_umask() {
        let create = || {
            assert_ne!(
                std::os::unix::fs::MetadataExt::mode(&zeroed_file().metadata().unwrap()) & 0o777,
                0
            )
        };
        both(|| _ = unsafe { libc::umask(libc::umask(0o777)) }, create);
    }

    /// The file is removed between two looks at it.
    fn looks_twice(look: fn() -> bool) {
        let check = || assert!(!look() || look());
        both(|| fs::remove_file("data/config").unwrap(), check);
    }

    #[test]
    fn canonicalizes_twice() {
        looks_twice(|| fs::canonicalize("data/link").is_ok());
    }

    #[test]
    fn lists_twice() {
        looks_twice(|| {
            fs::read_dir("data").unwrap().any(|entry| entry.unwrap().file_name() == "config")
        });
    }

    #[test]
    fn opens_twice_in_c() {
        looks_twice(|| unsafe { !libc::fopen(c"data/config".as_ptr(), c"r".as_ptr()).is_null() });
    }

    #[test]
    fn asks_twice_for_access() {
        looks_twice(|| unsafe { libc::access(c"data/config".as_ptr(), libc::R_OK) == 0 });
    }
}

mod unfinished {
    use super::*;

    #[test]
    fn computes_with_a_backup() {
        let _backup = Backup::new();
        while std::hint::black_box(true) {}
    }
}

/// Each is named for a word of its message.
mod unsupported {
    use super::*;

    #[test]
    fn posix_spawn() {
        let _backup = Backup::new();
        std::process::Command::new("rm").arg("data/config.bak").status().unwrap();
    }

    #[test]
    fn system() {
        unsafe { libc::system(c"rm data/config".as_ptr()) };
    }

    #[test]
    fn execve() {
        let _ = std::os::unix::process::CommandExt::exec(
            std::process::Command::new("rm").arg("data/config"),
        );
    }

    #[test]
    fn setxattr() {
        unsafe {
            libc::setxattr(c"data/config".as_ptr(), c"user.a".as_ptr(), c"b".as_ptr().cast(), 1, 0)
        };
    }

    #[test]
    fn mknod() {
        unsafe { libc::mkfifo(c"data/pipe".as_ptr(), 0o600) };
    }

    #[test]
    fn proc() {
        fs::write("/proc/self/comm", "renamed").unwrap();
    }

    /// With no handler, the kernel ends the process.
    #[test]
    fn sigaction() {
        unsafe {
            libc::signal(libc::SIGSYS, libc::SIG_DFL);
            libc::remove(c"data/config".as_ptr());
        }
    }
}
