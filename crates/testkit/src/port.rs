//! Ports for programs that must be told one in advance, or that come back on the same one.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the ports that systems hand out by themselves, to a listener on port 0 or an outgoing
/// connection.
const NEVER_ASSIGNED: Range<u16> = 20_000..32_768;

/// A port that stays free until it is used, and is given to no other test, in this process or
/// another.
pub fn free_port() -> u16 {
    let reserve = |port: &u16| {
        // The UDP port of the same number is the lock, and is held until this process ends.
        let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, *port));
        lock.map(std::mem::forget).is_ok()
            && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()
    };
    NEVER_ASSIGNED
        .into_iter()
        .find(reserve)
        .expect("no port is free")
}
