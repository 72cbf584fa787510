//! The servers that a worker sends to, and its idle connections to each.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::base::error::Result;
use crate::dialect::Codec;
use crate::plan::{ReplicaLoads, Route, RoutedRequest, Router, SignsOfLife};
use crate::transport::{HttpClient, HttpConfig, Target};
use crate::workload::Script;

pub struct Servers {
    servers: Vec<Server>,
    route: Route,
    codec: Rc<Codec>,
    /// They are of all the servers together, so the load waits only once none of them answers.
    pub signs_of_life: Rc<Cell<SignsOfLife>>,
}

struct Server {
    target: Rc<Target>,
    name: Option<String>,
    /// The one that was used last is taken first, so that no more stay in use than are needed.
    idle: RefCell<Vec<HttpClient>>,
}

impl Servers {
    pub fn new(http: &HttpConfig, route: Route, codec: Rc<Codec>) -> Result<Self> {
        let signs_of_life: Rc<Cell<SignsOfLife>> = Rc::default();
        let mut servers = Vec::new();
        for config in http.of_each_server() {
            let name = config.replica_name();
            let mut target = Target::new(config, &codec)?;
            target.signs_of_life = signs_of_life.clone();
            servers.push(Server { target: target.into(), name, idle: RefCell::default() });
        }
        Ok(Self { servers, route, codec, signs_of_life })
    }

    pub fn are_several(&self) -> bool {
        self.servers.len() > 1
    }

    /// The server for all the attempts at the script's turn. It is to be released afterwards.
    pub fn claim(&self, script: &Script, loads: &ReplicaLoads, seed: u64) -> usize {
        let request = RoutedRequest {
            conversation: script.index,
            stream_id: &script.id,
            turn: script.turn_number(),
        };
        Router { route: self.route, num_replicas: self.servers.len(), seed }.claim(loads, &request)
    }

    /// It has one only if convbench does the routing.
    pub fn name(&self, server: usize) -> Option<&str> {
        self.servers[server].name.as_deref()
    }

    pub fn take_connection(&self, server: usize) -> HttpClient {
        let Server { target, idle, .. } = &self.servers[server];
        let kept = idle.borrow_mut().pop();
        kept.unwrap_or_else(|| HttpClient::new(target.clone(), self.codec.clone()))
    }

    pub fn return_connection(&self, server: usize, connection: HttpClient) {
        self.servers[server].idle.borrow_mut().push(connection);
    }
}
