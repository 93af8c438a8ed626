//! What has been sent, and not yet read.

use std::collections::VecDeque;

use crate::descriptor::{Read, Received};
use crate::socket::{Address, SharedAddress};

struct Message {
    bytes: Vec<u8>,
    /// Of a stream, how many of them have been read.
    taken: usize,
    sender: Option<SharedAddress>,
}

#[derive(Default)]
pub(crate) struct Queue {
    messages: VecDeque<Message>,
    unread: usize,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn messages(&self) -> usize {
        self.messages.len()
    }

    pub fn unread(&self) -> usize {
        self.unread
    }

    /// About what the messages count for against a socket's buffer, with the kernel's record of each.
    pub fn memory(&self) -> usize {
        const RECORD: usize = 768;
        self.unread + RECORD * self.messages.len()
    }

    pub fn first_length(&self) -> usize {
        self.messages.front().map_or(0, |message| message.bytes.len())
    }

    pub fn push(&mut self, bytes: &[u8], sender: Option<SharedAddress>) {
        self.unread += bytes.len();
        self.messages.push_back(Message { bytes: bytes.to_vec(), taken: 0, sender });
    }

    /// Adds to the last message, unless that would make it longer than `most`. Returns whether it did.
    pub fn extend_last(&mut self, bytes: &[u8], most: usize) -> bool {
        let last = self.messages.back_mut().filter(|last| last.bytes.len() + bytes.len() <= most);
        let Some(last) = last else { return false };
        last.bytes.extend_from_slice(bytes);
        self.unread += bytes.len();
        true
    }

    fn first_sender(&self) -> Option<Address> {
        self.messages.front()?.sender.as_ref()?.borrow().clone()
    }

    /// Reads across the boundaries of messages.
    pub fn read_stream(&mut self, read: Read) -> Received {
        let (length, mut bytes) = (read.most.min(self.unread), Vec::new());
        for message in &self.messages {
            let rest = &message.bytes[message.taken..];
            bytes.extend_from_slice(&rest[..rest.len().min(length - bytes.len())]);
            if bytes.len() == length {
                break;
            }
        }
        let sender = self.first_sender();
        let mut left = if read.peeks { 0 } else { length };
        self.unread -= left;
        while let Some(first) = self.messages.front_mut().filter(|_| left > 0) {
            let part = left.min(first.bytes.len() - first.taken);
            (first.taken, left) = (first.taken + part, left - part);
            if first.taken == first.bytes.len() {
                self.messages.pop_front();
            }
        }
        Received { bytes, cut: 0, sender }
    }

    pub fn read_message(&mut self, read: Read) -> Option<Received> {
        let bytes = &self.messages.front()?.bytes;
        let (kept, cut) = bytes.split_at(read.most.min(bytes.len()));
        let received =
            Received { bytes: kept.to_vec(), cut: cut.len(), sender: self.first_sender() };
        if !read.peeks {
            self.unread -= bytes.len();
            self.messages.pop_front();
        }
        Some(received)
    }
}
