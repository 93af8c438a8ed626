//! The policy of every system call.
//!
//! The filter traps all but the harmless ones, so a call made in assembly gets its policy too. The
//! calls that the view of the files knows are listed in `selvedge_confinement::calls::subject`.

use std::ffi::c_long;

use selvedge_confinement::calls::subject;

macro_rules! table {
    ($($(#[$meaning:meta])* $policy:ident: [$($call:ident)*])*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Policy {
            $($(#[$meaning])* $policy,)*
        }

        #[deny(unreachable_patterns, reason = "a call has only one policy")]
        fn row(number: c_long) -> Option<(Policy, &'static str)> {
            match number {
                $($(libc::$call => Some((Policy::$policy, stringify!($call))),)*)*
                _ => None,
            }
        }
    };
}

table! {
    /// It does not wait for another thread, tell one anything or reach beyond the process. The kernel makes it.
    Harmless: [
        SYS_arch_prctl SYS_brk SYS_capget SYS_clock_getres SYS_fadvise64 SYS_fdatasync
        SYS_fgetxattr SYS_flistxattr SYS_fsync SYS_get_mempolicy SYS_get_robust_list SYS_getegid
        SYS_geteuid SYS_getgid SYS_getgroups SYS_getitimer SYS_getpgid SYS_getpgrp SYS_getppid
        SYS_getresgid SYS_getresuid SYS_getsid SYS_getuid SYS_madvise SYS_mbind SYS_mincore
        SYS_mlock SYS_mlock2 SYS_mlockall SYS_munlock SYS_munlockall SYS_pkey_alloc SYS_pkey_free
        SYS_readahead SYS_restart_syscall SYS_rseq SYS_rt_sigreturn SYS_sched_get_priority_max
        SYS_sched_get_priority_min SYS_set_mempolicy SYS_set_robust_list SYS_set_tid_address
        SYS_sync SYS_sync_file_range SYS_syncfs SYS_uname SYS_wait4 SYS_waitid
    ]
    /// Modelled: files, pipes, sockets, timers, and waiting for them.
    Descriptors: [
        SYS_accept SYS_accept4 SYS_bind SYS_connect SYS_dup SYS_epoll_create SYS_epoll_create1
        SYS_epoll_ctl SYS_epoll_pwait SYS_epoll_pwait2 SYS_epoll_wait SYS_eventfd SYS_eventfd2
        SYS_getpeername SYS_getsockname SYS_getsockopt SYS_listen SYS_memfd_create SYS_mremap
        SYS_msync SYS_munmap SYS_pipe SYS_pipe2 SYS_poll SYS_ppoll SYS_pselect6 SYS_recvfrom
        SYS_recvmsg SYS_select SYS_sendmsg SYS_sendto SYS_setsockopt SYS_shutdown SYS_socket
        SYS_socketpair SYS_timerfd_create SYS_timerfd_gettime SYS_timerfd_settime
    ]
    /// Modelled.
    Futex: [
        SYS_futex
    ]
    /// Modelled: the process, its threads and its processors.
    Machine: [
        SYS_exit_group SYS_getcpu SYS_getpid SYS_getpriority SYS_getrlimit SYS_gettid
        SYS_ioprio_get SYS_ioprio_set SYS_kill SYS_membarrier SYS_mprotect SYS_pkey_mprotect
        SYS_prctl SYS_prlimit64 SYS_sched_getaffinity SYS_sched_getparam SYS_sched_getscheduler
        SYS_sched_rr_get_interval SYS_sched_setaffinity SYS_sched_setparam SYS_sched_setscheduler
        SYS_sched_yield SYS_setpriority SYS_setrlimit SYS_tgkill SYS_tkill
    ]
    /// Modelled.
    Random: [
        SYS_getrandom
    ]
    /// Modelled.
    Signals: [
        SYS_rt_sigaction SYS_rt_sigpending SYS_rt_sigprocmask SYS_sigaltstack
    ]
    /// Modelled.
    Time: [
        SYS_clock_gettime SYS_clock_nanosleep SYS_getrusage SYS_gettimeofday SYS_nanosleep
        SYS_sysinfo SYS_time
    ]
    /// Modelled: a change of the user or the groups.
    User: [
        SYS_setfsgid SYS_setfsuid SYS_setgid SYS_setgroups SYS_setregid SYS_setresgid
        SYS_setresuid SYS_setreuid SYS_setuid
    ]
    /// It ends the test as unsupported, as does any call that is not listed.
    Unsupported: [
        SYS__sysctl SYS_add_key SYS_adjtimex SYS_afs_syscall SYS_alarm SYS_capset
        SYS_clock_adjtime SYS_clock_settime SYS_clone SYS_clone3 SYS_delete_module
        SYS_epoll_ctl_old SYS_epoll_wait_old SYS_exit SYS_fanotify_mark SYS_finit_module SYS_fork
        SYS_fsconfig SYS_fsmount SYS_futex_waitv SYS_get_thread_area SYS_getpmsg SYS_init_module
        SYS_inotify_init SYS_inotify_init1 SYS_inotify_rm_watch SYS_io_cancel SYS_io_destroy
        SYS_io_getevents SYS_io_submit SYS_ioperm SYS_iopl SYS_kcmp SYS_kexec_file_load
        SYS_kexec_load SYS_keyctl SYS_landlock_add_rule SYS_landlock_create_ruleset
        SYS_landlock_restrict_self SYS_lookup_dcookie SYS_memfd_secret SYS_migrate_pages
        SYS_modify_ldt SYS_move_pages SYS_mq_getsetattr SYS_mq_notify SYS_mq_timedreceive
        SYS_mq_timedsend SYS_msgctl SYS_msgget SYS_msgrcv SYS_msgsnd SYS_nfsservctl SYS_pause
        SYS_perf_event_open SYS_personality SYS_pidfd_open SYS_pidfd_send_signal
        SYS_process_madvise SYS_process_mrelease SYS_process_vm_readv SYS_process_vm_writev
        SYS_ptrace SYS_putpmsg SYS_reboot SYS_recvmmsg SYS_remap_file_pages SYS_request_key
        SYS_rt_sigqueueinfo SYS_rt_sigsuspend SYS_rt_sigtimedwait SYS_rt_tgsigqueueinfo
        SYS_sched_getattr SYS_sched_setattr SYS_seccomp SYS_security SYS_semctl SYS_semget
        SYS_semop SYS_semtimedop SYS_sendmmsg SYS_set_mempolicy_home_node SYS_set_thread_area
        SYS_setdomainname SYS_sethostname SYS_setitimer SYS_setpgid SYS_setsid SYS_settimeofday
        SYS_shmat SYS_shmctl SYS_shmdt SYS_shmget SYS_signalfd SYS_signalfd4 SYS_sysfs SYS_syslog
        SYS_tee SYS_timer_create SYS_timer_delete SYS_timer_getoverrun SYS_timer_gettime
        SYS_timer_settime SYS_times SYS_tuxcall SYS_unshare SYS_uselib SYS_userfaultfd SYS_ustat
        SYS_vhangup SYS_vmsplice SYS_vserver
    ]
}

pub(super) fn policy(number: c_long) -> Policy {
    match row(number) {
        Some((policy, _)) => policy,
        None if subject(number).is_some() => Policy::Descriptors,
        None => Policy::Unsupported,
    }
}

pub(crate) fn name_of(number: c_long) -> String {
    let name = row(number).map(|(_, name)| &name["SYS_".len()..]);
    let name = name.or(subject(number).map(|(name, _)| *name));
    name.map_or_else(|| format!("system call {number}"), str::to_owned)
}

#[cfg(test)]
mod tests {
    use selvedge_confinement::calls::LAST_KNOWN;

    use super::*;

    #[test]
    fn every_call_of_linux_has_a_name_and_any_other_is_unsupported() {
        // Three were removed long ago, and the libc crate has no name for two. The rest are unused.
        let is_unnamed = |number: &c_long| matches!(number, 174 | 177 | 178 | 333 | 451 | 335..424);
        for number in (-1..LAST_KNOWN + 100).filter(|&own| name_of(own).starts_with("system call"))
        {
            assert!(is_unnamed(&number) || !(0..=LAST_KNOWN).contains(&number), "{number}");
            assert_eq!(policy(number), Policy::Unsupported);
        }
    }

    #[test]
    fn no_call_about_files_is_harmless() {
        let mut harmless = (0..=LAST_KNOWN).filter(|&number| policy(number) == Policy::Harmless);
        assert_eq!(harmless.find(|&number| subject(number).is_some()), None);
    }
}
