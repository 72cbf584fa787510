//! Where it goes.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::cli::values;
use crate::dialect::Api;
use crate::transport::Address;

#[derive(Args, Serialize)]
#[command(next_help_heading = "Server")]
pub struct ServerFlags {
    /// The server, with or without the scheme, /v1 or the endpoint's path
    #[arg(short, long, default_value = "http://localhost:8000")]
    #[serde(skip)]
    pub url: String,

    /// The server's dialect [default: that of the endpoint in --url, or chat]
    #[arg(long)]
    api: Option<Api>,

    /// The model's name in the API [default: --model]
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    pub served_model_name: Option<String>,

    /// The server's key [default: $OPENAI_API_KEY]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    #[serde(skip)]
    pub api_key: Option<String>,

    /// An extra header, as 'Name: value' or Name=value; repeatable
    #[arg(long)]
    #[serde(skip)]
    pub header: Vec<String>,

    /// Send the conversation's id in this header, for a router
    #[arg(long, value_name = "NAME")]
    pub affinity_header: Option<String>,

    /// Trust the certificates in this PEM file too
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub ca_file: Option<PathBuf>,

    /// Accept any certificate
    #[arg(long)]
    pub insecure: bool,

    /// An http:// proxy; '' for none [default: the proxy variables, except for this machine]
    #[arg(long, value_name = "URL")]
    #[serde(skip)]
    pub proxy: Option<String>,

    /// Start the server with this shell command, keep its log, and stop it afterwards
    #[arg(long, value_name = "COMMAND")]
    pub launch: Option<String>,

    /// How long to wait for the server to come up [default: 30s, or 10m with --launch]
    #[arg(long, value_name = "TIME", value_parser = values::seconds)]
    pub ready_timeout: Option<f64>,

    /// Send no probe request before the run
    #[arg(long)]
    pub no_test_connection: bool,

    /// Time to open a connection
    #[arg(long, value_name = "TIME", default_value = "10", value_parser = values::positive_seconds)]
    pub connect_timeout: f64,

    /// Longest silence within a request [default: none]
    #[arg(long, value_name = "TIME", value_parser = values::positive_seconds)]
    pub read_timeout: Option<f64>,

    /// Time for a whole request; raised to 0.2 s for each requested token
    #[arg(long, value_name = "TIME", default_value = "120", value_parser = values::positive_seconds)]
    pub request_timeout_sec: f64,

    /// Try a failed request again, with back-off; every attempt is a record
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0,
        env = "MULTITURN_BENCH_MAX_RETRIES",
        hide_env = true
    )]
    pub max_retries: u32,

    /// Stop with exit code 1 when over this share of requests fails, such as 0.05 or 5%
    #[arg(long, value_name = "SHARE", value_parser = values::share)]
    pub max_error_rate: Option<f64>,

    /// Log every request and each event of its reply
    #[arg(long)]
    pub debug: bool,
}

impl ServerFlags {
    pub fn api(&self) -> Api {
        self.api.or_else(|| Address::parse(&self.url).ok()?.named_api()).unwrap_or_default()
    }
}
