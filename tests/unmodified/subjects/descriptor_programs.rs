//! Random programs of calls on sockets, pipes, timers and epoll, as their results.
//!
//! Under `cargo test` it writes what the real kernel gave to `LOG`. Once that file exists, it
//! compares its own results with it. `PROGRAMS` says how many there are.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::{env, fs, io, mem, ptr};

use fastrand::Rng;
use libc::*;

const OPERATIONS: usize = 120;
const MOST_OPEN: usize = 7;
const FAR: time_t = 1_000;
const NAMES: [&str; 44] = [
    "pipe",
    "socketpair",
    "connection",
    "connection",
    "socket",
    "socket",
    "eventfd",
    "timerfd",
    "epoll",
    "bind",
    "bind",
    "listen",
    "connect",
    "connect",
    "connect",
    "accept",
    "accept",
    "read",
    "read",
    "read",
    "recv",
    "recv",
    "write",
    "write",
    "write",
    "write",
    "send_to",
    "shutdown",
    "close",
    "close",
    "dup",
    "poll",
    "poll",
    "poll",
    "select",
    "unread",
    "error",
    "peer",
    "linger",
    "set_timer",
    "epoll_ctl",
    "epoll_ctl",
    "epoll_wait",
    "epoll_wait",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Pipe,
    Counter,
    Timer,
    Epoll,
    /// By its family and its type.
    Socket(c_int, c_int),
}

const SOCKETS: [Kind; 5] = [
    Kind::Socket(AF_INET, SOCK_STREAM),
    Kind::Socket(AF_INET, SOCK_DGRAM),
    Kind::Socket(AF_UNIX, SOCK_STREAM),
    Kind::Socket(AF_UNIX, SOCK_SEQPACKET),
    Kind::Socket(AF_UNIX, SOCK_DGRAM),
];

/// Marks the data of a timer or an inner epoll, whose place among an epoll's events is not modelled.
const UNORDERED: u64 = 0x1000;

type Address = (sockaddr_storage, socklen_t);

struct Program {
    rng: Rng,
    /// Each program has mostly one kind of socket, so that they meet.
    usual: Kind,
    open: Vec<(c_int, Kind)>,
    /// Those that sockets have been bound to. Some of the sockets are closed.
    addresses: Vec<(Kind, Address)>,
    /// By inode, the latest of `listen`, `connect` and `shutdown` on each TCP socket.
    roles: BTreeMap<u64, &'static str>,
    said: String,
}

fn outcome(result: impl TryInto<i64>) -> String {
    match result.try_into().ok().unwrap() {
        -1 => format!("error {}", io::Error::last_os_error().raw_os_error().unwrap()),
        result => result.to_string(),
    }
}

unsafe fn set_option<T>(number: c_int, level: c_int, name: c_int, value: T) -> c_int {
    setsockopt(number, level, name, (&raw const value).cast(), size_of::<T>() as _)
}

fn empty_address() -> Address {
    (unsafe { mem::zeroed() }, size_of::<sockaddr_storage>() as _)
}

impl Program {
    fn pick<T: Copy + std::fmt::Debug>(&mut self, values: &[T]) -> T {
        let value = values[self.rng.usize(..values.len())];
        self.said += &format!(" {value:?}");
        value
    }

    /// Mostly one that is `wanted`.
    fn descriptor(&mut self, wanted: impl Fn(Kind) -> bool) -> (usize, c_int, Kind) {
        let mut places = Vec::from_iter((0..self.open.len()).filter(|&at| wanted(self.open[at].1)));
        if places.is_empty() || self.rng.u8(..16) == 0 {
            places = (0..self.open.len()).collect();
        }
        let place = self.pick(&places);
        let (number, kind) = self.open[place];
        self.said += &format!(":{kind:?}");
        (place, number, kind)
    }

    fn socket(&mut self) -> (usize, c_int, Kind) {
        self.descriptor(|kind| matches!(kind, Kind::Socket(..)))
    }

    fn kind_of_socket(&mut self) -> (c_int, c_int) {
        let other = SOCKETS[self.rng.usize(..SOCKETS.len())];
        let Kind::Socket(family, style) = self.pick(&[self.usual, self.usual, self.usual, other])
        else {
            unreachable!()
        };
        (family, style)
    }

    unsafe fn keep(&mut self, number: c_int, kind: Kind) -> String {
        if number >= 0 {
            self.open.push((number, kind));
        }
        let result = outcome(number.min(0));
        if kind == SOCKETS[0] {
            // Nagle's algorithm waits for a real timer.
            set_option(number, IPPROTO_TCP, TCP_NODELAY, 1);
        }
        result
    }

    unsafe fn new_socket(&mut self, (family, style): (c_int, c_int)) -> c_int {
        let number = socket(family, style | SOCK_NONBLOCK, 0);
        self.keep(number, Kind::Socket(family, style));
        number
    }

    /// To a port or a name of the kernel's choosing. Other tests do not use this address.
    unsafe fn bind_anywhere(&mut self, number: c_int, kind: Kind) -> String {
        let mut address: sockaddr_in = mem::zeroed();
        address.sin_addr.s_addr = u32::from_ne_bytes([127, 83, 69, 76]);
        let (family, length) = match kind {
            Kind::Socket(AF_UNIX, _) => (AF_UNIX, size_of::<sa_family_t>()),
            _ => (AF_INET, size_of_val(&address)),
        };
        address.sin_family = family as _;
        let result = outcome(bind(number, (&raw const address).cast(), length as _));
        let mut own = empty_address();
        if result == "0" && getsockname(number, (&raw mut own.0).cast(), &mut own.1) == 0 {
            self.addresses.push((kind, own));
        }
        result
    }

    /// One of the latest of another socket's, since a TCP socket would connect to itself.
    unsafe fn address_for(&mut self, number: c_int, kind: Kind) -> Option<Address> {
        let mut own = empty_address();
        getsockname(number, (&raw mut own.0).cast(), &mut own.1);
        let own = self.name_of(own);
        let is_others = |&at: &usize| self.addresses[at].0 == kind && Some(at) != own;
        let places = Vec::from_iter((0..self.addresses.len()).rev().filter(is_others).take(3));
        let place = (!places.is_empty()).then(|| self.pick(&places))?;
        Some(self.addresses[place].1)
    }

    /// Ports and names differ between runs, so a result gives an address by its place.
    fn name_of(&self, (address, length): Address) -> Option<usize> {
        let bytes = |own: &Address| unsafe {
            std::slice::from_raw_parts((&raw const own.0).cast::<u8>(), own.1 as usize).to_vec()
        };
        self.addresses.iter().rposition(|(_, own)| bytes(own) == bytes(&(address, length)))
    }

    /// Kernels differ on a TCP socket that listens or connects after it has done something else,
    /// and on a Unix socket that changes its peer.
    unsafe fn takes_role(&mut self, number: c_int, kind: Kind, role: &'static str) -> bool {
        let mut status = mem::zeroed();
        fstat(number, &mut status);
        let known = self.roles.entry(status.st_ino).or_insert(role);
        *known = if role == "shutdown" { role } else { known };
        match kind {
            Kind::Socket(AF_INET, SOCK_STREAM) => *known == role,
            Kind::Socket(AF_UNIX, SOCK_DGRAM) => {
                getpeername(number, (&raw mut status).cast(), &mut 2) != 0
            }
            _ => true,
        }
    }

    fn bytes(&mut self, kind: Kind) -> Vec<u8> {
        let length = match kind {
            Kind::Pipe => self.pick(&[0, 1, 100, 4_000, 4_096, 5_000, 30_000, 70_000]),
            Kind::Counter => {
                return self.pick(&[0, 1, 3, u64::MAX - 2, u64::MAX]).to_ne_bytes().into()
            }
            // Kernels differ on whether an empty one counts as unread.
            Kind::Socket(_, SOCK_SEQPACKET) => self.pick(&[1, 8, 100]),
            _ => self.pick(&[0, 1, 8, 100]),
        };
        (0..length).map(|_| self.rng.u8(..)).collect()
    }

    unsafe fn perform(&mut self, name: &str) -> String {
        let mut pair = [0; 2];
        match name {
            "pipe" => {
                pipe2(pair.as_mut_ptr(), O_NONBLOCK);
                pair.map(|number| self.keep(number, Kind::Pipe)).concat()
            }
            "socketpair" => {
                let (family, style) = self.kind_of_socket();
                match socketpair(family, style | SOCK_NONBLOCK, 0, pair.as_mut_ptr()) {
                    0 => pair.map(|number| self.keep(number, Kind::Socket(family, style))).concat(),
                    failed => outcome(failed),
                }
            }
            "connection" => {
                let (family, style) = self.kind_of_socket();
                let (kind, server) =
                    (Kind::Socket(family, style), self.new_socket((family, style)));
                self.bind_anywhere(server, kind);
                listen(server, 64);
                self.takes_role(server, kind, "listen");
                let (client, address) =
                    (self.new_socket((family, style)), self.addresses.last().unwrap().1);
                self.takes_role(client, kind, "connect");
                let result = outcome(connect(client, (&raw const address.0).cast(), address.1));
                if self.pick(&[true, true, false]) {
                    self.keep(
                        accept4(server, ptr::null_mut(), ptr::null_mut(), SOCK_NONBLOCK),
                        kind,
                    );
                }
                result
            }
            "socket" => {
                let kind = self.kind_of_socket();
                outcome(self.new_socket(kind).min(0))
            }
            "eventfd" => {
                let number =
                    eventfd(self.pick(&[0, 2]), EFD_NONBLOCK | self.pick(&[0, EFD_SEMAPHORE]));
                self.keep(number, Kind::Counter)
            }
            "timerfd" => self.keep(timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK), Kind::Timer),
            "epoll" => self.keep(epoll_create1(0), Kind::Epoll),
            "bind" => {
                let (_, number, kind) = self.socket();
                self.bind_anywhere(number, kind)
            }
            "listen" => match self.socket() {
                (_, number, kind) if self.takes_role(number, kind, "listen") => {
                    outcome(listen(number, 64))
                }
                _ => "none".into(),
            },
            "connect" | "send_to" => {
                let (_, number, kind) = self.socket();
                let Some((address, length)) = self.address_for(number, kind) else {
                    return "none".into();
                };
                if name == "connect" && !self.takes_role(number, kind, "connect") {
                    return "none".into();
                } else if name == "connect" {
                    return outcome(connect(number, (&raw const address).cast(), length));
                }
                let bytes = self.bytes(kind);
                outcome(sendto(
                    number,
                    bytes.as_ptr().cast(),
                    bytes.len(),
                    0,
                    (&raw const address).cast(),
                    length,
                ))
            }
            "accept" => {
                let ((_, number, kind), mut peer) = (self.socket(), empty_address());
                let accepted =
                    accept4(number, (&raw mut peer.0).cast(), &mut peer.1, SOCK_NONBLOCK);
                format!("{} from {:?}", self.keep(accepted, kind), self.name_of(peer))
            }
            "read" | "recv" => {
                let (_, number, _) = if name == "recv" {
                    self.socket()
                } else {
                    self.descriptor(|own| own != Kind::Epoll)
                };
                let (mut buffer, mut sender) =
                    (vec![0_u8; self.pick(&[1, 8, 8, 50, 9_000, 80_000])], empty_address());
                let (start, length) = (buffer.as_mut_ptr().cast(), buffer.len());
                let result = outcome(match name {
                    "read" => read(number, start, length),
                    _ => {
                        let flags = self.pick(&[0, 0, MSG_PEEK, MSG_WAITALL]);
                        recvfrom(
                            number,
                            start,
                            length,
                            flags,
                            (&raw mut sender.0).cast(),
                            &mut sender.1,
                        )
                    }
                });
                let hash = buffer
                    .iter()
                    .take(200)
                    .fold(0_u32, |hash, &byte| hash.rotate_left(5) ^ u32::from(byte));
                format!("{result} with {hash:x} from {:?}", self.name_of(sender))
            }
            "write" => {
                let (_, number, kind) =
                    self.descriptor(|own| !matches!(own, Kind::Epoll | Kind::Timer));
                let bytes = self.bytes(kind);
                let (first, second) = bytes.split_at(bytes.len() / 3);
                let parts = [first, second]
                    .map(|part| iovec { iov_base: part.as_ptr() as _, iov_len: part.len() });
                match kind == Kind::Counter || self.pick(&[false, true]) {
                    true => outcome(write(number, bytes.as_ptr().cast(), bytes.len())),
                    false => outcome(writev(number, parts.as_ptr(), 2)),
                }
            }
            "shutdown" => {
                let (_, number, kind) = self.socket();
                self.takes_role(number, kind, "shutdown");
                outcome(shutdown(number, self.pick(&[SHUT_RD, SHUT_WR, SHUT_WR, SHUT_RDWR])))
            }
            "close" => {
                let (place, number, _) = self.descriptor(|_| true);
                self.open.remove(place);
                outcome(close(number))
            }
            "dup" => {
                let (_, number, kind) = self.descriptor(|_| true);
                self.keep(dup(number), kind)
            }
            "poll" => {
                let entry =
                    |&(fd, _): &_| pollfd { fd, events: POLLIN | POLLOUT | POLLRDHUP, revents: 0 };
                let mut entries = Vec::from_iter(self.open.iter().map(entry));
                let count = poll(entries.as_mut_ptr(), entries.len() as _, 0);
                let found = entries
                    .iter()
                    .zip(&self.open)
                    .map(|(entry, (_, kind))| format!(" {kind:?}={:x}", entry.revents));
                outcome(count) + &String::from_iter(found)
            }
            "select" => {
                let (number, mut sets) =
                    (self.descriptor(|_| true).1, [mem::zeroed::<fd_set>(); 2]);
                sets.iter_mut().for_each(|set| FD_SET(number, set));
                let ([reads, writes], mut now) = (&mut sets, timeval { tv_sec: 0, tv_usec: 0 });
                let count = select(number + 1, reads, writes, ptr::null_mut(), &mut now);
                format!("{} {:?}", outcome(count), sets.map(|set| FD_ISSET(number, &set)))
            }
            "unread" => {
                let number = self.descriptor(|own| matches!(own, Kind::Pipe | Kind::Socket(..)));
                if number.2 == Kind::Epoll {
                    return "none".into();
                }
                format!("{} {}", outcome(ioctl(number.1, FIONREAD, &mut pair[0])), pair[0])
            }
            "error" => {
                let result = getsockopt(
                    self.socket().1,
                    SOL_SOCKET,
                    SO_ERROR,
                    pair.as_mut_ptr().cast(),
                    &mut 4,
                );
                format!("{} {}", outcome(result), pair[0])
            }
            "peer" => {
                let mut peer = empty_address();
                let result = getpeername(self.socket().1, (&raw mut peer.0).cast(), &mut peer.1);
                format!("{} {:?}", outcome(result), self.name_of(peer))
            }
            "linger" => outcome(set_option(
                self.socket().1,
                SOL_SOCKET,
                SO_LINGER,
                linger { l_onoff: 1, l_linger: 0 },
            )),
            "set_timer" => self.set_timer(),
            "epoll_ctl" => {
                let (epoll, (place, number, kind)) =
                    (self.descriptor(|own| own == Kind::Epoll).1, self.descriptor(|_| true));
                // Which calls wake a writer, or an outer epoll, varies between kernels.
                let edge =
                    if kind == Kind::Epoll { EPOLLIN } else { EPOLLIN | EPOLLRDHUP | EPOLLET };
                let events =
                    self.pick(&[EPOLLIN, EPOLLIN | EPOLLOUT, edge, edge, EPOLLIN | EPOLLONESHOT])
                        as u32;
                let operation = self.pick(&[
                    EPOLL_CTL_ADD,
                    EPOLL_CTL_ADD,
                    EPOLL_CTL_ADD,
                    EPOLL_CTL_MOD,
                    EPOLL_CTL_DEL,
                ]);
                let unordered = if matches!(kind, Kind::Timer | Kind::Epoll) { UNORDERED } else { 0 };
                outcome(epoll_ctl(
                    epoll,
                    operation,
                    number,
                    &mut epoll_event { events, u64: unordered + place as u64 },
                ))
            }
            "epoll_wait" => {
                let mut events = [epoll_event { events: 0, u64: 0 }; 64];
                let count = epoll_wait(
                    self.descriptor(|own| own == Kind::Epoll).1,
                    events.as_mut_ptr(),
                    64,
                    0,
                );
                let mut found = Vec::from_iter(
                    events[..count.max(0) as usize].iter().map(|own| (own.u64, own.events)),
                );
                let result = outcome(count);
                found.sort_by_key(|&(data, events)| (data >= UNORDERED).then_some((data, events)));
                format!("{result} {found:x?}")
            }
            _ => unreachable!("{name}"),
        }
    }

    /// A timer is far off, or is waited for, so that no result depends on how fast the program runs.
    unsafe fn set_timer(&mut self) -> String {
        let (number, time) = (self.descriptor(|own| own == Kind::Timer).1, |tv_sec, tv_nsec| {
            timespec { tv_sec, tv_nsec }
        });
        let (flags, it_value, expires) = match self.pick(&["off", "far", "soon", "past"]) {
            "off" => (0, time(0, 0), false),
            "far" => (0, time(FAR, 0), false),
            "soon" => (0, time(0, 100_000), true),
            _ => (TFD_TIMER_ABSTIME, time(libc::time(ptr::null_mut()) - FAR * 5 / 2, 0), true),
        };
        let (new, mut old) =
            (itimerspec { it_interval: time(self.pick(&[0, FAR]), 0), it_value }, mem::zeroed());
        let result = outcome(timerfd_settime(number, flags, &new, &mut old));
        if expires && result == "0" {
            assert_eq!(poll(&mut pollfd { fd: number, events: POLLIN, revents: 0 }, 1, 60_000), 1);
        }
        format!(
            "{result} was {} every {}",
            (old.it_value.tv_sec + 50) / 100,
            old.it_interval.tv_sec
        )
    }
}

fn run(seed: u64) -> Vec<String> {
    let usual = SOCKETS[[0, 0, 0, 1, 2, 3, 4][seed as usize % 7]];
    let (open, addresses, roles, said) = Default::default();
    let mut program = Program { rng: Rng::with_seed(seed), usual, open, addresses, roles, said };
    let operation = |step| {
        let name = match program.open.len() {
            0 => "connection",
            open if open > MOST_OPEN => "close",
            // After the first few, most are calls on what is open.
            _ if step > 10 && program.rng.bool() => NAMES[program.rng.usize(9..NAMES.len())],
            _ => NAMES[program.rng.usize(..NAMES.len())],
        };
        let result = unsafe { program.perform(name) };
        format!("{seed}.{step} {name}{} -> {result}", mem::take(&mut program.said))
    };
    let lines = (0..OPERATIONS).map(operation).collect();
    for (number, _) in program.open {
        unsafe {
            // A port that lingers could be the next program's.
            set_option(number, SOL_SOCKET, SO_LINGER, linger { l_onoff: 1, l_linger: 0 });
            close(number);
        }
    }
    lines
}

#[test]
fn programs() {
    let (log, count) = (env::var("LOG").unwrap(), env::var("PROGRAMS").unwrap().parse().unwrap());
    let Ok(expected) = fs::read_to_string(&log) else {
        // A real port may be handed out twice, or a packet be late. Such a program disagrees with itself.
        let steady =
            (0..count).filter_map(|seed| Some(run(seed)).filter(|lines| *lines == run(seed)));
        return fs::write(log, Vec::from_iter(steady.flatten()).join("\n")).unwrap();
    };
    let expected = Vec::from_iter(expected.lines());
    let differences = expected.chunks(OPERATIONS).filter_map(|real| {
        let own = run(real[0].split('.').next().unwrap().parse().unwrap());
        let (real, own) = real.iter().zip(&own).find(|(real, own)| real != own)?;
        Some(format!("{own}\n{real} on the real kernel\n"))
    });
    let differences = Vec::from_iter(differences);
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.concat());
}
