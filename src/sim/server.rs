//! The simulator's listening socket and its connections.

use std::io;
use std::net::TcpListener;
use std::rc::Rc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::task::LocalSet;

use super::config::SimConfig;
use super::engine::Engine;
use super::http::respond;
use super::model::SimModel;
use crate::base::error::{Error, Result};
use crate::base::net;
use crate::model::{Renderer, Tokenizer};

pub struct Simulator {
    listener: TcpListener,
    engine: Engine,
}

impl Simulator {
    pub fn bind(
        host: &str,
        port: u16,
        config: SimConfig,
        tokenizer: Tokenizer,
        template: Option<Renderer>,
    ) -> Result<Self> {
        let engine = Engine::new(config, SimModel::new(tokenizer, template)?);
        let listener = net::listen(host, port)?;
        Ok(Self { listener, engine })
    }

    pub fn url(&self) -> Result<String> {
        let address = self.listener.local_addr().map_err(cannot_run)?;
        Ok(format!("http://{address}"))
    }

    /// Serves until the process ends.
    pub fn serve(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(cannot_run)?;
        LocalSet::new().block_on(&runtime, self.accept_connections())
    }

    async fn accept_connections(self) -> Result<()> {
        self.listener.set_nonblocking(true).map_err(cannot_run)?;
        let listener = tokio::net::TcpListener::from_std(self.listener).map_err(cannot_run)?;
        let engine = Rc::new(self.engine);
        loop {
            let stream = net::accept(&listener).await;
            let engine = engine.clone();
            let service = service_fn(move |request| respond(engine.clone(), request));
            let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            tokio::task::spawn_local(connection);
        }
    }
}

fn cannot_run(error: io::Error) -> Error {
    Error::system(format!("the simulator cannot run: {error}"))
}
