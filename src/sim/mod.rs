//! A simulated LLM server whose every figure is known in advance.
//!
//! It shares no protocol or cache code with the client, so that tests of one by the other mean
//! something.

mod anthropic;
mod cache;
mod chat;
mod completions;
mod dashscope;
mod engine;
mod http;
mod metrics;
mod model;

use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::task::LocalSet;

use engine::{Engine, Outcome, Prompt};
use model::Model;

use crate::base::error::{Error, Result};
use crate::model::Renderer;
use crate::model::Tokenizer;

#[derive(Clone, Debug)]
pub struct Config {
    pub model_name: String,
    /// Where its tokenizer came from, unless that is the built-in one.
    pub model_root: Option<String>,
    pub context_length: u32,
    /// These three are for each replica.
    pub cache_tokens: usize,
    pub offload_tokens: usize,
    pub slots: usize,
    pub block_size: usize,
    pub replicas: usize,
    pub router: Router,
    pub corrupt: Option<Tier>,
    pub base_ttft_ms: f64,
    pub prefill_us_per_token: f64,
    pub reload_us_per_token: f64,
    pub token_gap_ms: f64,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum, strum::VariantArray)]
#[value(rename_all = "snake_case")]
pub enum Router {
    /// By the header X-Session-ID, and in turn without it
    Sticky,
    RoundRobin,
    Random,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum, strum::VariantArray)]
pub enum Tier {
    Gpu,
    Offload,
}

/// One API's way of being asked and answering.
trait Voice {
    /// The error says what is wrong with the body.
    fn prompt(&self, body: &Value) -> std::result::Result<Prompt, String>;

    /// Events, each with its framing. `opening` comes with the first token.
    fn opening(&self, _: &Prompt, _: &Outcome) -> String {
        String::new()
    }

    fn token(&self, prompt: &Prompt, text: &str) -> String;

    fn closing(&self, prompt: &Prompt, outcome: &Outcome) -> String;

    fn whole(&self, prompt: &Prompt, outcome: &Outcome) -> Value;
}

pub struct Simulator {
    listener: TcpListener,
    engine: Engine,
}

impl Simulator {
    pub fn bind(
        host: &str,
        port: u16,
        config: Config,
        tokenizer: Tokenizer,
        template: Option<Renderer>,
    ) -> Result<Self> {
        let engine = Engine::new(config, Model::new(tokenizer, template)?);
        let listener = TcpListener::bind((host, port)).map_err(|error| {
            Error::usage(format!("cannot listen on {host}:{port}: {error}"))
                .hint("--port 0 picks a free port")
        })?;
        // The default backlog would drop connections when thousands of clients start together.
        let _ = nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN);
        Ok(Self { listener, engine })
    }

    pub fn url(&self) -> Result<String> {
        let address: SocketAddr = self.listener.local_addr().map_err(broken)?;
        Ok(format!("http://{address}"))
    }

    /// Serves until the process ends.
    pub fn serve(self) -> Result<()> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(broken)?;
        LocalSet::new().block_on(&runtime, async {
            self.listener.set_nonblocking(true).map_err(broken)?;
            let listener = tokio::net::TcpListener::from_std(self.listener).map_err(broken)?;
            let engine = Rc::new(self.engine);
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    // Out of descriptors, most likely, until a connection closes.
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let engine = engine.clone();
                let service = hyper::service::service_fn(move |request| {
                    http::respond(engine.clone(), request)
                });
                tokio::task::spawn_local(
                    http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                );
            }
        })
    }
}

fn broken(error: std::io::Error) -> Error {
    Error::system(format!("the simulator cannot run: {error}"))
}
