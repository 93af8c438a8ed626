//! Values as bytes, for a fork to send to its parent.
//!
//! - Complete: `wire!` must name every field and variant, and there is no encoding of a shared
//!   pointer. So a new field that holds an `Rc` or an `Arc` does not compile.
//! - Same executable: a plain value is copied as it is. It must point only to constants, such
//!   as source lines, which have one address in a process and in its forks. Nothing here is stored.

#![expect(unsafe_code, reason = "plain values are copied as bytes")]

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::time::Duration;

use crate::site::Site;

/// The room that is left to write in.
pub struct Writer<'a>(pub &'a mut [MaybeUninit<u8>]);

/// The bytes that are left to read.
pub struct Reader<'a>(pub &'a [MaybeUninit<u8>]);

pub trait Wire: Sized {
    /// # Panics
    /// If there is no room.
    fn put(&self, output: &mut Writer<'_>);

    /// # Safety
    /// The next bytes must be those that `put` wrote of this type, in this process or a fork of it.
    unsafe fn take(input: &mut Reader<'_>) -> Self;
}

impl Writer<'_> {
    #[inline]
    pub(crate) fn copy<T: Copy + 'static>(&mut self, value: T) {
        let (own, rest) = mem::take(&mut self.0).split_at_mut(size_of::<T>());
        // SAFETY: `own` has room for one `T`.
        unsafe { own.as_mut_ptr().cast::<T>().write_unaligned(value) };
        self.0 = rest;
    }
}

impl Reader<'_> {
    /// # Safety
    /// As for [`Wire::take`], of [`Writer::copy`].
    #[inline]
    pub(crate) unsafe fn copy<T: Copy + 'static>(&mut self) -> T {
        let own;
        (own, self.0) = self.0.split_at(size_of::<T>());
        // SAFETY: the caller promises that these are the bytes of a `T`.
        unsafe { own.as_ptr().cast::<T>().read_unaligned() }
    }
}

/// Implements [`Wire`]: for `Copy` types that point to nothing but constants, for a struct, or for an
/// enum. A struct's fields after `; default` are scratch space, which is not sent.
macro_rules! wire {
    (plain $($type:ty),+) => {$(
        $crate::engine::wire::wire!(@impl $type, |value, output| output.copy(*value), |input| input.copy());
    )+};
    (struct $name:ident { $($field:tt),+ $(; default $($scratch:ident),+)? }) => {
        $crate::engine::wire::wire!(
            @impl $name,
            |value, output| { $(value.$field.put(output);)+ },
            |input| Self { $($field: Wire::take(input),)+ $($($scratch: Default::default()),+)? }
        );
    };
    (enum $name:ident { $($variant:ident $(($only:ident))? $({ $($field:ident),+ })?),+ $(,)? }) => {
        const _: () = {
            #[derive(Clone, Copy)]
            enum Tag { $($variant),+ }

            $crate::engine::wire::wire!(
                @impl $name,
                |value, output| match value {$(
                    Self::$variant $(($only))? $({ $($field),+ })? => {
                        output.copy(Tag::$variant);
                        $($only.put(output);)? $($($field.put(output);)+)?
                    }
                )+},
                |input| match input.copy() {$(
                    Tag::$variant => {
                        $(let $only = Wire::take(input);)? $($(let $field = Wire::take(input);)+)?
                        Self::$variant $(($only))? $({ $($field),+ })?
                    }
                )+}
            );
        };
    };
    (@impl $type:ty $([$($bounds:tt)+])?, |$value:ident, $output:ident| $put:expr, |$input:ident| $take:expr) => {
        #[allow(unsafe_code, reason = "the bytes are trusted")]
        const _: () = {
            use $crate::engine::wire::{Reader, Wire, Writer};

            impl $(<$($bounds)+>)? Wire for $type {
                fn put(&self, $output: &mut Writer<'_>) {
                    let $value = self;
                    $put
                }

                unsafe fn take($input: &mut Reader<'_>) -> Self {
                    // SAFETY: it takes what `put` wrote, in the same order.
                    unsafe { $take }
                }
            }
        };
    };
}

pub(crate) use wire;

/// Writes how many there are, and then each.
fn put_all<'a, T: Wire + 'a>(items: impl ExactSizeIterator<Item = &'a T>, output: &mut Writer<'_>) {
    output.copy(items.len());
    items.for_each(|item| item.put(output));
}

/// # Safety
/// As for [`Wire::take`], of [`put_all`].
unsafe fn take_all<T: Wire, C: FromIterator<T>>(input: &mut Reader<'_>) -> C {
    // SAFETY: the caller makes the same promise.
    unsafe { (0..input.copy::<usize>()).map(|_| T::take(input)).collect() }
}

macro_rules! collections {
    ($($type:ty [$($bounds:tt)+]),+) => {$(
        wire!(@impl $type [$($bounds)+], |items, output| put_all(items.iter(), output), |input| take_all::<T, _>(input));
    )+};
}

wire!(plain bool, u8, u32, u64, usize, i64, f64, [u64; 2], Duration, Site);
collections!(
    Vec<T> [T: Wire], Box<[T]> [T: Wire], VecDeque<T> [T: Wire],
    smallvec::SmallVec<[T; 3]> [T: Wire]
);
wire!(@impl Box<T> [T: Wire], |value, output| T::put(value, output), |input| Box::new(T::take(input)));
wire!(
    @impl Option<T> [T: Wire],
    |value, output| put_all(value.iter(), output),
    |input| (input.copy::<usize>() == 1).then(|| T::take(input))
);
wire!(
    @impl (A, B) [A: Wire, B: Wire],
    |pair, output| {
        pair.0.put(output);
        pair.1.put(output);
    },
    |input| (A::take(input), B::take(input))
);
wire!(
    @impl Range<T> [T: Wire + Copy],
    |range, output| (range.start, range.end).put(output),
    |input| T::take(input)..T::take(input)
);
wire!(
    @impl HashMap<K, V, S> [K: Wire + Eq + Hash + Copy, V: Wire + Copy, S: BuildHasher + Default],
    |map, output| Vec::from_iter(map.iter().map(|(key, value)| (*key, *value))).put(output),
    |input| take_all::<(K, V), _>(input)
);
wire!(
    @impl String,
    |text, output| put_all(text.as_bytes().iter(), output),
    |input| String::from_utf8_unchecked(take_all::<u8, _>(input))
);
wire!(
    @impl Box<str>,
    |text, output| put_all(text.as_bytes().iter(), output),
    |input| String::take(input).into()
);
wire!(
    @impl fastrand::Rng,
    |rng, output| output.copy(rng.get_seed()),
    |input| Self::with_seed(input.copy())
);

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    enum Shape {
        Empty,
        Named(Box<str>),
        Nested { site: Site, inner: Option<Box<Shape>>, numbers: Vec<(u32, f64)> },
    }

    wire!(enum Shape { Empty, Named(name), Nested { site, inner, numbers } });

    #[test]
    fn a_value_is_taken_as_it_was_put() {
        let inner = Some(Box::new(Shape::Named("naïve".into())));
        let site = std::panic::Location::caller();
        let shapes = vec![Shape::Nested { site, inner, numbers: vec![(7, 0.5)] }, Shape::Empty];
        let mut room = [MaybeUninit::uninit(); 200];
        let mut output = Writer(&mut room);
        shapes.put(&mut output);
        let left = output.0.len();
        let mut input = Reader(&room);
        // SAFETY: the same type was just put there.
        assert_eq!(unsafe { Vec::<Shape>::take(&mut input) }, shapes);
        assert_eq!(input.0.len(), left);
    }

    #[test]
    #[should_panic = "mid > len"]
    fn a_value_that_does_not_fit_is_not_cut_short() {
        "too long".to_owned().put(&mut Writer(&mut [MaybeUninit::uninit(); 12]));
    }
}
