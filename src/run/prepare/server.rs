//! Getting the server ready: launching it, waiting for it, and probing it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::adaptations;
use crate::base::cancel::CancelToken;
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::Result;
use crate::base::warning::{Warning, WarningCode};
use crate::dialect::{Adaptation, Codec, Lengths, RequestOptions};
use crate::load::Waiter;
use crate::model::is_local;
use crate::records::{RunFolder, SERVER_LOG_FILE};
use crate::report::console;
use crate::run::session::Session;
use crate::server::{AdminClient, Probe, ServerInfo, ServerProcess};
use crate::spec::RunSpec;
use crate::transport::{HttpConfig, Secrets};
use crate::workload::{LENGTH_FIELDS, Workload, sample_of_roles, samples};

const READY_TIMEOUT: Duration = Duration::from_secs(30);
/// A large model takes minutes to load, and a launched server that dies is noticed at once.
const READY_TIMEOUT_AFTER_LAUNCH: Duration = Duration::from_secs(600);

/// What is learnt of the server before the load.
pub struct ServerSetup<'a> {
    spec: &'a RunSpec,
    /// The probe changes the config and the options to what the server accepts.
    pub http: HttpConfig,
    pub options: RequestOptions,
    pub launched: Option<Arc<ServerProcess>>,
    /// The run folder is made this early only to hold a launched server's log.
    pub folder: Option<PathBuf>,
    pub warnings: Vec<Warning>,
    pub cancel: CancelToken,
    is_started: bool,
}

impl<'a> ServerSetup<'a> {
    pub fn new(spec: &'a RunSpec, http: HttpConfig, options: RequestOptions) -> Self {
        Self {
            spec,
            http,
            options,
            launched: None,
            folder: None,
            warnings: Vec::new(),
            cancel: CancelToken::new(),
            is_started: false,
        }
    }

    pub fn note(&self, text: &str) {
        if self.spec.display.progress {
            let mut text = text.to_owned();
            Secrets::of(&self.http).scrub_answer(&mut text);
            console::note(&text);
        }
    }

    /// Launches the server, if the spec says to. Call it before anything talks to the server. A
    /// second call does nothing.
    pub fn start(&mut self, session: &Session) -> Result<()> {
        if self.is_started {
            return Ok(());
        }
        self.is_started = true;
        if let Some(proxy) = &self.http.proxy {
            self.note(&format!("Using the proxy {}", proxy.url));
        }
        let Some(command) = &self.spec.server.launch else { return Ok(()) };
        self.launched = session.reuse_server(command);
        if self.launched.is_some() {
            return Ok(());
        }

        if self.with_probe(|probe| probe.is_answering())? {
            self.warnings.push(Warning::new(
                WarningCode::AddressInUse,
                "Something answered at --url before --launch ran, so the figures may be another \
                 server's. Unless that is a router for the launched one, stop it or use another \
                 port.",
            ));
        }
        let output = &self.spec.output;
        let folder = RunFolder::make(output.out_dir.as_deref(), output.name.as_deref())?;
        let log = folder.join(SERVER_LOG_FILE);
        self.folder = Some(folder);
        self.launched = Some(session.launch_server(command, &log, Secrets::of(&self.http))?);
        self.note(&format!("Launched the server; its log is {}", log.display()));
        Ok(())
    }

    /// Waits for the server, in order to learn its models.
    pub fn ask_for_models(&mut self) -> Result<ServerInfo> {
        self.with_probe(|probe| probe.wait())?;
        if self.spec.server.served_model_name.is_none() {
            self.with_probe(|probe| probe.check_key())?;
        }
        self.describe()
    }

    pub fn describe(&self) -> Result<ServerInfo> {
        ServerInfo::fetch(&self.http, &Codec::new(self.options.clone())?)
    }

    /// Finds a request that the server accepts, and returns what the server says of itself.
    pub fn probe(&mut self, typical_lengths: Lengths) -> Result<ServerInfo> {
        let mut probed = self.send_test_prompt(typical_lengths);
        self.cancel.check()?;
        let server = self.describe()?;
        if self.adopt_only_model(&server) && probed.is_err() {
            self.options.adaptations.clear();
            probed = self.send_test_prompt(typical_lengths);
        }
        probed?;
        self.options.is_lenient_engine = server.is_lenient();
        self.probe_other_replicas(typical_lengths)?;
        Ok(server)
    }

    fn probe_other_replicas(&mut self, typical_lengths: Lengths) -> Result<()> {
        for replica in self.http.of_each_server() {
            if replica.address.url() == self.http.address.url() {
                continue;
            }
            let place = format!("--replica-url {}", replica.address.masked());
            let main = std::mem::replace(&mut self.http, replica);
            let probed = self.send_test_prompt(typical_lengths);
            self.http = main;
            self.cancel.check()?;
            probed.map_err(|error| error.at(place))?;
        }
        Ok(())
    }

    fn send_test_prompt(&mut self, typical_lengths: Lengths) -> Result<()> {
        let server = &self.spec.server;
        if server.test_connection {
            self.with_probe(|probe| probe.run(typical_lengths, server.request_timeout))
        } else if server.launch.is_some() || server.ready_timeout.is_some() {
            self.with_probe(|probe| probe.wait())
        } else {
            Ok(())
        }
    }

    /// A path on this machine says where the tokenizer is, and not what the server calls the model.
    fn names_model_by_path(&self) -> bool {
        self.spec.server.served_model_name.is_none()
            && self.spec.input.model.as_deref().is_some_and(is_local)
    }

    /// Returns whether the model's name has changed.
    fn adopt_only_model(&mut self, server: &ServerInfo) -> bool {
        let [only] = &server.models[..] else { return false };
        if !self.names_model_by_path() || only.id == self.options.model {
            return false;
        }
        let path = std::mem::replace(&mut self.options.model, only.id.clone());
        self.note(&format!(
            "Using the server's only model, {}, with the tokenizer of {path}",
            only.id
        ));
        true
    }

    /// Tries what the workload holds beyond plain text, and says what the probe has changed.
    pub fn probe_workload(
        &mut self,
        workload: &mut Workload,
        typical_lengths: Lengths,
    ) -> Result<()> {
        let server = &self.spec.server;
        if server.test_connection {
            let samples = samples(&workload.conversations, workload.history_rule);
            let timeout = server.request_timeout;
            let found =
                self.with_probe(|probe| probe.try_samples(&samples, typical_lengths, timeout))?;
            self.warnings.extend(found);
            if self.options.chains_responses {
                self.with_probe(|probe| probe.check_chain(typical_lengths, timeout))?;
            }
            if let Some(sample) = sample_of_roles(&workload.conversations)
                && !self.spec.server.chosen_api().renders_prompt()
                && self.with_probe(|probe| probe.refuses(&sample, typical_lengths, timeout))?
            {
                self.alternate_traced_roles(workload);
            }
        }
        workload.history_rule.drops_reasoning_of_calls =
            self.options.has_adaptation(Adaptation::DropReasoning);
        self.warnings.extend(adaptations::warnings(&self.options.adaptations));
        self.warn_of_unsupported_fields(workload)
    }

    fn warn_of_unsupported_fields(&mut self, workload: &Workload) -> Result<()> {
        let codec = Codec::new(self.options.clone())?;
        let mut names: BTreeSet<&str> = BTreeSet::new();
        for stream in workload.conversations.iter().flat_map(Conversation::streams) {
            let all = stream.turns.iter().filter_map(Turn::new_fields).chain([&stream.fields]);
            names.extend(all.flat_map(|fields| fields.keys()).map(String::as_str));
        }
        names.retain(|name| !codec.supports(name) && !LENGTH_FIELDS.contains(name));
        if !names.is_empty() {
            let message = format!(
                "This --api has no place for the input's {}, so requests go without. --api chat sends \
                 every field.",
                Vec::from_iter(names).join(", ")
            );
            self.warnings.push(Warning::new(WarningCode::FieldRefused, message));
        }
        Ok(())
    }

    pub fn alternate_traced_roles(&mut self, workload: &mut Workload) {
        workload.alternate_traced_roles();
        let message = "The chat template refuses a system message, or two messages in a row from one \
                       side. The trace's were merged, with the same tokens, so that the roles alternate.";
        self.warnings.push(Warning::new(WarningCode::FieldRefused, message));
    }

    fn with_probe<T>(&mut self, work: impl FnOnce(&mut Probe) -> Result<T>) -> Result<T> {
        let display = self.spec.display;
        work(&mut Probe {
            config: &mut self.http,
            options: &mut self.options,
            ready_timeout: ready_timeout(self.spec),
            launched: self.launched.as_deref(),
            cancel: &self.cancel,
            note: &|text| {
                if display.progress || display.debug {
                    console::note(text);
                }
            },
        })
    }
}

impl Waiter for ServerSetup<'_> {
    fn note(&mut self, text: &str) {
        ServerSetup::note(self, text);
    }

    fn gives_up(&self) -> bool {
        self.cancel.is_cancelled()
    }
}

/// How long to wait for the server, before the run and during it.
pub fn ready_timeout(spec: &RunSpec) -> Duration {
    let server = &spec.server;
    let default = if server.launch.is_some() { READY_TIMEOUT_AFTER_LAUNCH } else { READY_TIMEOUT };
    server.ready_timeout.unwrap_or(default)
}

pub fn admin_client<'a>(
    spec: &RunSpec,
    http: &'a HttpConfig,
    options: &RequestOptions,
) -> AdminClient<'a> {
    AdminClient {
        config: http,
        options: options.clone(),
        timeout: spec.server.request_timeout,
        note: &console::note,
    }
}
