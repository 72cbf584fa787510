//! The flags that say how to reach the server.

use std::time::Duration;

use serde_json::json;

use crate::base::error::Result;
use crate::cli::flags::{RunFlags, ServerFlags};
use crate::dialect::{Api, Codec};
use crate::transport::{Address, HttpConfig, Proxy, Secrets, Target, parse_header, read_ca_file};

pub fn from_flags(run: &RunFlags, codec: &Codec) -> Result<HttpConfig> {
    let flags = &run.server;
    let pages = super::cache::metrics_pages(&run.cache)?.unwrap_or_default();
    let address = Address::parse(&flags.url).map_err(|error| error.at("--url"))?;
    let options = codec.options();
    let in_bodies = Secrets::in_json(&json!([options.extra_args, options.query_template]), false);
    let ca_certificates = flags.ca_file.as_deref().map(read_ca_file).transpose();
    let access = HttpConfig {
        api_key: api_key(flags),
        headers: flags.header.iter().map(|header| parse_header(header)).collect::<Result<_>>()?,
        affinity_header: flags.affinity_header.clone(),
        replica_header: run.cache.replica_header.clone(),
        proxy: Proxy::choose(flags.proxy.as_deref(), address.url())?,
        ca_certificates: ca_certificates
            .map_err(|error| error.at("--ca-file"))?
            .unwrap_or_default(),
        insecure: flags.insecure,
        connect_timeout: Duration::from_secs_f64(flags.connect_timeout),
        read_timeout: flags.read_timeout.map(Duration::from_secs_f64),
        debug: flags.debug,
        save_payloads: run.output.save_payloads,
        other_secrets: flags
            .launch
            .iter()
            .flat_map(|command| Secrets::in_command(command))
            .chain(in_bodies)
            .chain(pages.iter().flat_map(|page| Secrets::in_url(page.url())))
            .collect(),
        url_is_endpoint: codec.has_own_body() && address.may_be_endpoint(),
        keeps_connections: None,
        address,
    };
    Target::new(access.clone(), codec)?;
    Ok(access)
}

fn api_key(flags: &ServerFlags) -> Option<String> {
    let vendors_own = match flags.api() {
        Api::Anthropic => Some("ANTHROPIC_API_KEY"),
        Api::Dashscope => Some("DASHSCOPE_API_KEY"),
        Api::Chat | Api::Completions => None,
    };
    let from_env = || {
        vendors_own.into_iter().chain(["OPENAI_API_KEY"]).find_map(|name| std::env::var(name).ok())
    };
    flags
        .api_key
        .clone()
        .or_else(from_env)
        .map(|key| key.trim().to_owned())
        .filter(|key| !key.is_empty())
}
