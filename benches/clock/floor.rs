//! The floor: a client that sends requests of the same sizes, and reads the answers without parsing
//! them. What it takes is the kernel's share, which no client can avoid.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::server::{END_OF_BODY, TOKENS};
use crate::{QUESTION_WORDS, TURNS, WORD};

pub fn run(address: SocketAddr, num_streams: usize) -> io::Result<()> {
    let bodies: Vec<String> = (0..TURNS)
        .map(|turn| WORD.repeat(QUESTION_WORDS + turn * (QUESTION_WORDS + TOKENS as usize)))
        .collect();
    let mut poll = Poll::new()?;
    let mut streams = Vec::new();
    for id in 0..num_streams {
        let mut stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let descriptor = stream.as_raw_fd();
        poll.registry().register(&mut SourceFd(&descriptor), Token(id), Interest::READABLE)?;
        ask(&mut stream, id, &bodies[0])?;
        streams.push(stream);
    }

    let mut turns_done = vec![0; num_streams];
    let mut answers_left = num_streams * TURNS;
    let mut events = Events::with_capacity(num_streams);
    // A whole answer fits, so one read always empties a socket.
    let mut buffer = vec![0; 64 << 10];
    while answers_left > 0 {
        poll.poll(&mut events, None)?;
        for event in &events {
            let Token(id) = event.token();
            let count = match streams[id].read(&mut buffer) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                Err(error) => return Err(error),
            };
            if buffer[..count].ends_with(END_OF_BODY.as_bytes()) {
                answers_left -= 1;
                turns_done[id] += 1;
                if let Some(body) = bodies.get(turns_done[id]) {
                    ask(&mut streams[id], id, body)?;
                }
            }
        }
    }
    Ok(())
}

fn ask(stream: &mut TcpStream, id: usize, body: &str) -> io::Result<()> {
    let length = body.len();
    let request = format!(
        "POST / HTTP/1.1\r\nx-session-id: chat-{id}\r\ncontent-length: {length}\r\n\r\n{body}"
    );
    stream.write_all(request.as_bytes())
}
