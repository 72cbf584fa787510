//! The flags that say how to reach the server.

use std::time::Duration;

use crate::base::error::Result;
use crate::cli::flags::ServerFlags;
use crate::server::{Access, Address, parse_header};

pub fn from_flags(flags: &ServerFlags) -> Result<Access> {
    let key = flags.api_key.clone().or_else(|| std::env::var("OPENAI_API_KEY").ok());
    Ok(Access {
        address: Address::parse(&flags.url).map_err(|error| error.at("--url"))?,
        api_key: key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()),
        headers: flags.header.iter().map(|header| parse_header(header)).collect::<Result<_>>()?,
        connect_timeout: Duration::from_secs(10),
        keeps_connections: None,
    })
}
