//! The names of the system calls that a report may mention.

use std::ffi::c_long;

macro_rules! names {
    ($($constant:ident)*) => {
        [$((libc::$constant, stringify!($constant))),*]
    };
}

pub fn name_of(number: c_long) -> String {
    let names = names!(
        SYS_accept SYS_accept4 SYS_alarm SYS_setitimer SYS_clock_nanosleep SYS_clone SYS_clone3 SYS_connect SYS_epoll_pwait
        SYS_epoll_pwait2 SYS_epoll_wait SYS_fcntl SYS_flock SYS_fork SYS_futex SYS_io_uring_enter
        SYS_io_uring_setup SYS_ioctl SYS_mq_timedreceive SYS_msgrcv SYS_nanosleep SYS_open SYS_openat
        SYS_pause SYS_poll SYS_ppoll SYS_pselect6 SYS_read SYS_readv SYS_recvfrom SYS_recvmmsg SYS_recvmsg
        SYS_rt_sigsuspend SYS_rt_sigtimedwait SYS_select SYS_semop SYS_semtimedop SYS_sendfile SYS_sendmsg
        SYS_sendto SYS_splice SYS_wait4 SYS_waitid SYS_write SYS_writev
    );
    let known = names.iter().find(|(known, _)| *known == number);
    known.map_or_else(
        || format!("system call {number}"),
        |(_, name)| name["SYS_".len()..].to_owned(),
    )
}
