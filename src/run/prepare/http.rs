//! The settings that say how to reach the server.

use serde_json::json;

use crate::base::error::{Error, Result};
use crate::dialect::Codec;
use crate::spec::{RunSpec, ServerSpec};
use crate::transport::{Address, HttpConfig, Proxy, Replica, Secrets, Target, read_ca_file};

pub fn config(spec: &RunSpec, codec: &Codec) -> Result<HttpConfig> {
    let server = &spec.server;
    let address = Address::parse(&server.url).map_err(|error| error.at("--url"))?;
    let ca_certificates = match &server.ca_file {
        Some(path) => read_ca_file(path).map_err(|error| error.at("--ca-file"))?,
        None => Vec::new(),
    };
    let config = HttpConfig {
        replicas: replicas(server, &address)?,
        api_key: api_key(server),
        headers: server.headers.clone(),
        affinity_header: server.affinity_header.clone(),
        replica_header: spec.cache.replica_header.clone(),
        proxy: Proxy::choose(server.proxy.as_deref(), address.url())?,
        ca_certificates,
        insecure: server.insecure,
        connect_timeout: server.connect_timeout,
        read_timeout: server.read_timeout,
        debug: spec.display.debug,
        save_payloads: spec.output.save_payloads,
        other_secrets: other_secrets(spec, codec)?,
        url_is_endpoint: codec.has_own_body() && address.may_be_endpoint(),
        keeps_connections: None,
        address,
    };
    // Workers make a target of it, and what they would object to is better found now.
    for server in config.of_each_server() {
        Target::new(server, codec)?;
    }
    Ok(config)
}

fn replicas(server: &ServerSpec, main: &Address) -> Result<Vec<Replica>> {
    let mut replicas: Vec<Replica> = Vec::new();
    let is_among = |replicas: &[Replica], address: &Address| {
        replicas.iter().any(|known| known.address.page("") == address.page(""))
    };
    for url in &server.replica_urls {
        let address = Address::parse(url).map_err(|error| error.at("--replica-url"))?;
        if is_among(&replicas, &address) {
            return Err(Error::usage(format!("--replica-url names {} twice", address.masked())));
        }
        let proxy = Proxy::choose(server.proxy.as_deref(), address.url())?;
        replicas.push(Replica { address, proxy });
    }
    if !replicas.is_empty() && !is_among(&replicas, main) {
        return Err(Error::usage("--replica-url takes the place of --url")
            .hint("name every server with --replica-url"));
    }
    Ok(replicas)
}

fn api_key(server: &ServerSpec) -> Option<String> {
    let variable = |name: &str| std::env::var(name).ok();
    let vendors_own = server.chosen_api().key_variable();
    let mut key = server.api_key.clone().or(vendors_own.and_then(variable));
    // People keep their own server's key in OpenAI's variable, but another vendor must not get it.
    if !server.is_vendors_own() {
        key = key.or(variable("OPENAI_API_KEY"));
    }
    let key = key?.trim().to_owned();
    if key.is_empty() { None } else { Some(key) }
}

/// Keys that stand in settings whose purpose is something else.
fn other_secrets(spec: &RunSpec, codec: &Codec) -> Result<Vec<String>> {
    let options = codec.options();
    let mut secrets = Secrets::in_json(&json!([options.extra_args, options.query_template]), false);
    if let Some(command) = &spec.server.launch {
        secrets.extend(Secrets::in_command(command));
    }
    for page in spec.cache.metrics_pages()?.unwrap_or_default() {
        secrets.extend(Secrets::in_url(page.url()));
    }
    Ok(secrets)
}
