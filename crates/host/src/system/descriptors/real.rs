//! A descriptor that is the kernel's own: a file, a folder or a device. It never makes its user wait.

use std::ffi::c_int;
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use selvedge_confinement::calls::Call;
use selvedge_confinement::files::with_view;
use selvedge_engine::exec::Context;
use selvedge_kernel::{Common, Descriptor, Object, Read, Received, Result};

use super::table;
use crate::system::object::FILES;
use crate::system::{make, refuse};

/// `/dev/random` and `/dev/urandom`.
const RANDOM_DEVICES: [u64; 2] = [libc::makedev(1, 8), libc::makedev(1, 9)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RealKind {
    File,
    Random,
    /// Such as `/dev/null` or a terminal. No thread can tell what another did with it.
    Device,
}

pub(super) struct Real {
    common: Common,
    number: c_int,
    kind: RealKind,
}

/// What a number stands for, whether modelled or real.
pub(super) fn resolve(cx: &Context, number: c_int) -> Result<Rc<dyn Descriptor>> {
    table::get(cx, number).map_or_else(|| Ok(Rc::new(Real::of(number)?) as _), Ok)
}

pub(super) fn kind_of(descriptor: &dyn Descriptor) -> Option<RealKind> {
    (descriptor as &dyn std::any::Any).downcast_ref::<Real>().map(|real| real.kind)
}

fn is_pseudo_terminal(device: u64) -> bool {
    matches!((libc::major(device), libc::minor(device)), (5, 2) | (136..=143, _))
}

impl Real {
    fn of(number: c_int) -> Result<Self> {
        let new = |object, kind| Ok(Self { common: Common::new(Object(object)), number, kind });
        if let Some(node) =
            with_view(|view| view.node_of(number).filter(|&node| view.is_file_node(node)))
        {
            return new(FILES + 1 + node.index(), RealKind::File);
        }
        // SAFETY: all zeros is a valid `stat`, which outlives the call.
        let status = unsafe {
            let mut status: libc::stat = mem::zeroed();
            make(Call::new(libc::SYS_fstat, [number as usize, (&raw mut status).addr()]))?;
            status
        };
        match status.st_mode & libc::S_IFMT {
            libc::S_IFREG => new(FILES, RealKind::File),
            libc::S_IFCHR if RANDOM_DEVICES.contains(&status.st_rdev) => {
                new(FILES, RealKind::Random)
            }
            libc::S_IFCHR if number > libc::STDERR_FILENO && is_pseudo_terminal(status.st_rdev) => {
                refuse("a pseudo-terminal")
            }
            // An eventfd, a timer or an epoll has no kind.
            libc::S_IFIFO | libc::S_IFSOCK | 0 if number > libc::STDERR_FILENO => {
                refuse("a pipe, a socket or the like that was open before the test began, or was opened by its path")
            }
            _ => new(FILES, RealKind::Device),
        }
    }

    /// Reads at an offset, or else at the file's own.
    pub fn read_at(&self, read: Read, offset: Option<i64>) -> Result<Received> {
        let (mut bytes, number) = (vec![0; read.most], self.number as usize);
        // SAFETY: the buffer has that many bytes.
        let length = unsafe {
            let own = || {
                make(Call::new(libc::SYS_lseek, [number, 0, libc::SEEK_CUR as usize]))
                    .map(|own| own as i64)
            };
            let offset = offset.map(Ok).or(read.peeks.then(own)).transpose()?;
            let call = if offset.is_some() { libc::SYS_pread64 } else { libc::SYS_read };
            make(Call::new(
                call,
                [number, bytes.as_mut_ptr().addr(), read.most, offset.unwrap_or(0) as usize],
            ))?
        };
        bytes.truncate(length as usize);
        Ok(bytes.into())
    }
}

impl Descriptor for Real {
    fn common(&self) -> &Common {
        &self.common
    }

    fn events(&self, _: Duration) -> u32 {
        (libc::EPOLLIN | libc::EPOLLRDNORM | libc::EPOLLOUT | libc::EPOLLWRNORM) as u32
    }

    fn read(&self, read: Read) -> Result<Received> {
        self.read_at(read, None)
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        let call =
            Call::new(libc::SYS_write, [self.number as usize, bytes.as_ptr().addr(), bytes.len()]);
        // SAFETY: the buffer has that many bytes.
        unsafe { make(call) }.map(|length| length as usize)
    }
}
