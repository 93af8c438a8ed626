//! Random programs of file operations, one in each numbered folder below `ROOT`.
//!
//! Under `cargo test` it writes what each operation gave to `LOG`. Under `selvedge test` it
//! compares with that. A path has at most one `..` and a link has none, so a program stays within
//! its numbered folder.

use std::ffi::{c_int, CString};
use std::os::fd::FromRawFd;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::Path;
use std::{env, fs, io};

use fastrand::Rng;
use libc::*;

const OPERATIONS: usize = 150;
const NAMES: [&str; 10] = ["f", "g", "same", "d", "d", "e", "link", "new", "new", "other"];
const NOBODY: c_long = 65534;

struct Program {
    rng: Rng,
    base: String,
    open: Vec<c_int>,
    /// Each mapping, and a descriptor that tells whether its first byte still exists.
    mappings: Vec<(*mut u8, c_int)>,
    /// The arguments of the present operation.
    said: String,
}

fn outcome(result: impl TryInto<i64>) -> String {
    match result.try_into().ok().unwrap() {
        -1 => format!("error {}", io::Error::last_os_error().raw_os_error().unwrap()),
        result => result.to_string(),
    }
}

fn shown<T: std::fmt::Debug>(result: io::Result<T>) -> String {
    result.map_or_else(|error| format!("error {:?}", error.kind()), |value| format!("{value:?}"))
}

/// Times in the past were set on purpose. Sizes and links of folders differ among file systems.
fn describe(status: fs::Metadata) -> String {
    let time = if status.mtime() < 1_000_000 { status.mtime() } else { -1 };
    let own = (!status.is_dir()).then(|| (status.len(), status.nlink()));
    format!("{:o} {} {own:?} {time}", status.mode(), status.uid())
}

fn status_of(descriptor: c_int) -> io::Result<fs::Metadata> {
    std::mem::ManuallyDrop::new(unsafe { fs::File::from_raw_fd(descriptor) }).metadata()
}

fn listing(path: &Path) -> io::Result<Vec<String>> {
    let line = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let is_same = entry.metadata().map(|status| status.ino() == entry.ino());
        Ok(format!("{:?} {:?} {}", entry.file_name(), entry.file_type()?.is_dir(), shown(is_same)))
    };
    let mut lines = fs::read_dir(path)?.map(line).collect::<io::Result<Vec<_>>>()?;
    lines.sort();
    Ok(lines)
}

impl Program {
    fn pick<T: Copy + std::fmt::Debug>(&mut self, values: &[T]) -> T {
        let value = values[self.rng.usize(..values.len())];
        self.said += &format!(" {value:?}");
        value
    }

    fn text(&mut self, may_go_up: bool) -> String {
        let length = [1, 1, 1, 2, 2, 3][self.rng.usize(..6)];
        let mut names = Vec::from_iter((0..length).map(|_| NAMES[self.rng.usize(..NAMES.len())]));
        if length > 1 && self.rng.bool() {
            names[0] = "d";
        }
        match self.rng.u8(..24) {
            0 => names[self.rng.usize(..length)] = ".",
            1 if may_go_up => names[self.rng.usize(..length)] = "..",
            2 => names.push(""),
            _ => {}
        }
        self.said += &format!(" {}", names.join("/"));
        names.join("/")
    }

    fn path(&mut self) -> CString {
        CString::new(self.text(true)).unwrap()
    }

    fn descriptor(&mut self) -> c_int {
        let place = self.rng.usize(..self.open.len());
        self.said += &format!(" #{place}");
        self.open[place]
    }

    fn folder(&mut self) -> c_int {
        if self.rng.u8(..6) == 0 {
            self.descriptor()
        } else {
            AT_FDCWD
        }
    }

    fn keep(&mut self, descriptor: c_int) -> String {
        self.open.extend((descriptor >= 0).then_some(descriptor));
        outcome(descriptor.min(0))
    }

    unsafe fn on_names(&mut self, operation: &str) -> String {
        let mode = [0o755, 0o755, 0o700, 0o644, 0o555, 0o444, 0o1777][self.rng.usize(..7)];
        match operation {
            "open" => {
                let access = self.pick(&[O_RDONLY, O_RDONLY, O_WRONLY, O_RDWR, O_RDWR]);
                let extras = [0, 0, 0, O_CREAT, O_CREAT, O_CREAT | O_EXCL, O_TRUNC, O_APPEND];
                let rare = [0, 0, 0, 0, 0, 0, 0, 0, O_NOFOLLOW, O_PATH, O_DIRECTORY, O_TMPFILE];
                let (extra, rare) = (self.pick(&extras), self.pick(&rare));
                // Before Linux 6.4, creating with `O_DIRECTORY` had another result.
                let flags = access | rare | if rare & O_DIRECTORY == 0 { extra } else { 0 };
                let (folder, path) = (self.folder(), CString::new(self.text(false)).unwrap());
                self.keep(openat(folder, path.as_ptr(), flags, mode))
            }
            "mkdir" => outcome(mkdirat(self.folder(), self.path().as_ptr(), mode)),
            "rmdir" => outcome(rmdir(self.path().as_ptr())),
            "unlink" => outcome(unlinkat(self.folder(), self.path().as_ptr(), 0)),
            "rename" => {
                let flags = self.pick(&[0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE]);
                let (from, to) = ((self.folder(), self.path()), (self.folder(), self.path()));
                let result =
                    outcome(renameat2(from.0, from.1.as_ptr(), to.0, to.1.as_ptr(), flags));
                // Kernels differ in which error comes first, if a path also ends in a slash.
                let has_slash = [from.1, to.1].iter().any(|path| path.as_bytes().ends_with(b"/"));
                if has_slash && result != "0" {
                    return "error".to_owned();
                }
                result
            }
            "link" => {
                let (from, to, flags) =
                    (self.path(), self.path(), self.pick(&[0, AT_SYMLINK_FOLLOW]));
                outcome(linkat(AT_FDCWD, from.as_ptr(), AT_FDCWD, to.as_ptr(), flags))
            }
            "name_a_descriptor" => {
                let from = CString::new(format!("/proc/self/fd/{}", self.descriptor())).unwrap();
                outcome(linkat(
                    AT_FDCWD,
                    from.as_ptr(),
                    AT_FDCWD,
                    self.path().as_ptr(),
                    AT_SYMLINK_FOLLOW,
                ))
            }
            "symlink" => shown(std::os::unix::fs::symlink(self.text(false), self.text(true))),
            "readlink" => shown(fs::read_link(self.text(true))),
            "stat" => shown(fs::metadata(self.text(true)).map(describe)),
            "lstat" => shown(fs::symlink_metadata(self.text(true)).map(describe)),
            "chmod" => outcome(chmod(
                self.path().as_ptr(),
                self.pick(&[0o777, 0o755, 0o555, 0o644, 0o600]),
            )),
            "access" => outcome(access(self.path().as_ptr(), self.pick(&[F_OK, R_OK, W_OK, X_OK]))),
            "list" => shown(listing(self.text(true).as_ref())),
            "truncate" => outcome(truncate(self.path().as_ptr(), self.rng.i64(0..40))),
            "set_time" => {
                let time = timespec { tv_sec: self.rng.i64(1..1_000), tv_nsec: 0 };
                let flags = self.pick(&[0, AT_SYMLINK_NOFOLLOW]);
                outcome(utimensat(AT_FDCWD, self.path().as_ptr(), [time; 2].as_ptr(), flags))
            }
            "chdir" => {
                let inner = if self.rng.bool() { self.text(false) } else { String::new() };
                shown(env::set_current_dir(format!("{}/{inner}", self.base)))
            }
            "getcwd" => shown(env::current_dir()),
            "realpath" => shown(fs::canonicalize(self.text(true))),
            "read_all" => {
                shown(fs::read(self.text(true)).map(|bytes| bytes.escape_ascii().to_string()))
            }
            "copy" => shown(fs::copy(self.text(true), self.text(true))),
            "append_in_c" => {
                let file = fopen(self.path().as_ptr(), c"a".as_ptr());
                if file.is_null() {
                    return outcome(-1);
                }
                fputs(c"from C".as_ptr(), file);
                outcome(fclose(file))
            }
            "unlink_in_assembly" => {
                let (path, mut result) = (self.path(), SYS_unlink);
                std::arch::asm!("syscall", inout("rax") result, in("rdi") path.as_ptr(), out("rcx") _, out("r11") _);
                result.to_string()
            }
            _ => self.on_a_descriptor(operation),
        }
    }

    unsafe fn on_a_descriptor(&mut self, operation: &str) -> String {
        let (descriptor, offset) = (self.descriptor(), self.rng.i64(0..20));
        let (status, mut buffer) = (status_of(descriptor).unwrap(), [self.rng.u8(b'a'..=b'z'); 6]);
        let bytes = buffer.as_mut_ptr().cast();
        let result = match operation {
            "read" => outcome(read(descriptor, bytes, 6)),
            "write" => outcome(write(descriptor, bytes, 6)),
            "pread" => outcome(pread(descriptor, bytes, 6, offset)),
            "pwrite" => outcome(pwrite(descriptor, bytes, 6, offset)),
            "seek" if status.is_dir() => String::new(),
            "seek" => {
                outcome(lseek(descriptor, offset - 4, self.pick(&[SEEK_SET, SEEK_CUR, SEEK_END])))
            }
            "ftruncate" => outcome(ftruncate(descriptor, offset)),
            "fstat" => describe(status),
            "fchmod" => outcome(fchmod(descriptor, self.pick(&[0o777, 0o755, 0o500]))),
            "dup" => self.keep(dup(descriptor)),
            "close" if self.open.len() == 1 => String::new(),
            "close" => {
                self.open.retain(|&other| other != descriptor);
                outcome(close(descriptor))
            }
            "flock" => {
                outcome(flock(descriptor, LOCK_NB | self.pick(&[LOCK_SH, LOCK_EX, LOCK_UN])))
            }
            "lock_a_range" => {
                let l_type = self.pick(&[F_RDLCK, F_WRLCK, F_UNLCK]) as i16;
                let range = flock { l_type, l_whence: 0, l_start: offset, l_len: 8, l_pid: 0 };
                outcome(fcntl(descriptor, F_OFD_SETLK, &range))
            }
            "map" if !status.is_file() || status.len() == 0 => String::new(),
            "map" => {
                let rights = self.pick(&[PROT_READ, PROT_READ | PROT_WRITE]);
                let start = mmap(std::ptr::null_mut(), 1, rights, MAP_SHARED, descriptor, 0);
                if start == MAP_FAILED {
                    return outcome(-1);
                }
                if rights & PROT_WRITE != 0 {
                    start.cast::<u8>().write_volatile(buffer[0]);
                }
                self.mappings.push((start.cast(), dup(descriptor)));
                String::new()
            }
            "read_mappings" => {
                let mappings =
                    self.mappings.iter().filter(|(_, own)| status_of(*own).unwrap().len() > 0);
                format!("{:?}", Vec::from_iter(mappings.map(|(start, _)| start.read_volatile())))
            }
            _ => unreachable!("{operation}"),
        };
        format!("{result} {}", buffer.escape_ascii())
    }
}

fn run(root: &str, seed: u64) -> Vec<String> {
    let operations = "open open open open mkdir mkdir rmdir unlink rename rename rename link \
        name_a_descriptor symlink readlink stat lstat chmod access list truncate set_time chdir \
        getcwd realpath read_all copy append_in_c unlink_in_assembly read read write write pread \
        pwrite seek ftruncate fstat fchmod dup close flock lock_a_range map read_mappings";
    let (operations, base) =
        (Vec::from_iter(operations.split_whitespace()), format!("{root}/{seed}/base"));
    env::set_current_dir(&base).unwrap();
    // Rights mean little to root, so the folders of odd seeds belong to another user.
    let user = fs::metadata(".").unwrap().uid();
    let switches = c_long::from(user) == NOBODY && unsafe { geteuid() } == 0;
    assert!(!switches || unsafe { syscall(SYS_setresuid, NOBODY, NOBODY, 0) } == 0);
    let open = vec![unsafe { open(c"f".as_ptr(), O_RDONLY) }];
    let mut program = Program {
        rng: Rng::with_seed(seed),
        base,
        open,
        mappings: Vec::new(),
        said: String::new(),
    };
    let step = |_| {
        let operation = operations[program.rng.usize(..operations.len())];
        let result = unsafe { program.on_names(operation) }.replace(root, "");
        format!("{seed}: {operation}{} -> {result}", std::mem::take(&mut program.said))
    };
    let lines = (0..OPERATIONS).map(step).collect();
    unsafe {
        for (start, descriptor) in program.mappings {
            munmap(start.cast(), 1);
            close(descriptor);
        }
        program.open.into_iter().for_each(|descriptor| _ = close(descriptor));
        assert!(!switches || syscall(SYS_setresuid, 0, 0, 0) == 0);
    }
    lines
}

#[test]
fn programs() {
    let (root, log) = (env::var("ROOT").unwrap(), env::var("LOG").unwrap());
    let seeds = 0..fs::read_dir(&root).unwrap().count() as u64;
    let lines = Vec::from_iter(seeds.flat_map(|seed| run(&root, seed)));
    // Whoever sees this name may kill the command.
    if let Ok(name) = env::var("TELL") {
        unsafe { prctl(PR_SET_NAME, CString::new(name).unwrap().as_ptr()) };
        loop {
            fs::write(format!("{root}/0/base/f"), "again").ok();
        }
    }
    let Ok(expected) = fs::read_to_string(&log) else {
        return fs::write(log, lines.join("\n")).unwrap();
    };
    assert_eq!(expected.lines().count(), lines.len());
    let expected = Vec::from_iter(expected.lines());
    let differences = expected.chunks(OPERATIONS).zip(lines.chunks(OPERATIONS));
    let first_of_each = differences.filter_map(|(real, own)| {
        let (real, own) = real.iter().zip(own).find(|(real, own)| real != own)?;
        Some(format!("{own}\n{real} on a real folder\n"))
    });
    let differences = String::from_iter(first_of_each);
    assert!(differences.is_empty(), "these operations differ:\n{differences}");
}
