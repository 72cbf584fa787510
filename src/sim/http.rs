//! The simulator's routes.

use std::convert::Infallible;
use std::rc::Rc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::channel::Channel;
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::config::SimConfig;
use super::endpoints::{
    AnthropicEndpoint, ChatEndpoint, CompletionsEndpoint, DashScopeEndpoint, ResponsesEndpoint,
    SimEndpoint,
};
use super::engine::Engine;
use super::metrics;
use super::request::{SimRequest, SimSequence};
use crate::base::clock::Time;

const MAX_BODY_BYTES: usize = 256 << 20;
/// The tokens that may wait for a slow client before the generation pauses.
const STREAM_BUFFER_TOKENS: usize = 16;

/// A body that is sent whole, or streamed through a channel.
type SimBody = Either<Full<Bytes>, Channel<Bytes>>;
type SimResponse = Response<SimBody>;

pub async fn respond(
    engine: Rc<Engine>,
    http_request: Request<Incoming>,
) -> Result<SimResponse, Infallible> {
    let Some(endpoint) = generation_endpoint(&http_request) else {
        return Ok(admin_response(&engine, &http_request));
    };
    match generation_response(engine, endpoint, http_request).await {
        Ok(response) => Ok(response),
        Err(problem) => Ok(error_response(StatusCode::BAD_REQUEST, &problem)),
    }
}

/// Returns None if the request does not ask for text to be generated.
fn generation_endpoint(http_request: &Request<Incoming>) -> Option<&'static dyn SimEndpoint> {
    if http_request.method() != Method::POST {
        return None;
    }
    match http_request.uri().path() {
        "/v1/chat/completions" => Some(&ChatEndpoint),
        "/v1/completions" => Some(&CompletionsEndpoint),
        "/v1/responses" => Some(&ResponsesEndpoint),
        "/v1/messages" => Some(&AnthropicEndpoint),
        "/api/v1/services/aigc/text-generation/generation" => {
            let sse_header = http_request.headers().get("x-dashscope-sse");
            if sse_header.is_some_and(|value| value == "enable") {
                Some(&DashScopeEndpoint { stream: true })
            } else {
                Some(&DashScopeEndpoint { stream: false })
            }
        }
        _ => None,
    }
}

/// Serves every route that generates no text.
fn admin_response(engine: &Engine, http_request: &Request<Incoming>) -> SimResponse {
    match (http_request.method(), http_request.uri().path()) {
        (&Method::POST, "/reset_prefix_cache") => {
            let query = http_request.uri().query().unwrap_or("");
            let offload_too = query.contains("reset_external=true");
            for replica in &engine.replicas {
                replica.cache.borrow_mut().clear(offload_too);
            }
            json_response(&json!({"success": true}))
        }
        (&Method::GET, "/metrics") => {
            new_response("text/plain", Either::Left(metrics::page(engine).into()))
        }
        (&Method::GET, "/health") => json_response(&json!({})),
        (&Method::GET, "/version") => json_response(&json!({"version": env!("CARGO_PKG_VERSION")})),
        (&Method::GET, "/v1/models") => json_response(&model_list(&engine.config)),
        _ => error_response(StatusCode::NOT_FOUND, "no such endpoint"),
    }
}

fn model_list(config: &SimConfig) -> Value {
    let model = json!({
        "id": config.model_name,
        "object": "model",
        "owned_by": "convbench",
        "root": config.model_root,
        "max_model_len": config.context_length,
    });
    json!({"object": "list", "data": [model]})
}

/// Generates an answer, or says what is wrong with the request.
async fn generation_response(
    engine: Rc<Engine>,
    endpoint: &'static dyn SimEndpoint,
    http_request: Request<Incoming>,
) -> Result<SimResponse, String> {
    let arrived = Time::now();
    let session_id = http_request.headers().get("x-session-id").cloned();
    let body = read_json(http_request.into_body()).await?;
    let mut request = endpoint.parse_request(&body)?;
    let mut sequence =
        engine.accept(&mut request, session_id.as_ref().map(HeaderValue::as_bytes))?;

    let replica = sequence.replica;
    let mut response = if request.stream {
        streamed_response(engine, endpoint, request, sequence, arrived)
    } else {
        engine.generate(&mut sequence, arrived, async |_, _| true).await;
        json_response(&endpoint.whole_response(&request, &sequence))
    };
    response.headers_mut().insert("x-replica", replica.into());
    Ok(response)
}

async fn read_json(body: Incoming) -> Result<Value, String> {
    let body = Limited::new(body, MAX_BODY_BYTES);
    let bytes = body.collect().await.map_err(|error| error.to_string())?.to_bytes();
    serde_json::from_slice(&bytes).map_err(|error| format!("the body is not JSON: {error}"))
}

/// Returns at once, and leaves a task to write the body.
fn streamed_response(
    engine: Rc<Engine>,
    endpoint: &'static dyn SimEndpoint,
    request: SimRequest,
    mut sequence: SimSequence,
    arrived: Time,
) -> SimResponse {
    let (mut sender, body) = Channel::new(STREAM_BUFFER_TOKENS);
    tokio::task::spawn_local(async move {
        let emit = async |sequence: &SimSequence, position: usize| {
            let events = events_at(endpoint, &request, sequence, position);
            sender.send_data(events.into()).await.is_ok()
        };
        engine.generate(&mut sequence, arrived, emit).await;
    });
    new_response("text/event-stream", Either::Right(body))
}

/// The events that are sent when the answer's token at `position` is due.
fn events_at(
    endpoint: &dyn SimEndpoint,
    request: &SimRequest,
    sequence: &SimSequence,
    position: usize,
) -> String {
    let mut events = String::new();
    if position == 0 {
        events = endpoint.opening_events(request, sequence);
    }
    events += &endpoint.token_event(request, &sequence.answer[position]);
    if position + 1 == sequence.answer.len() {
        events += &endpoint.closing_events(request, sequence);
    }
    events
}

fn error_response(status: StatusCode, message: &str) -> SimResponse {
    let error =
        json!({"message": message, "type": "invalid_request_error", "code": status.as_u16()});
    let mut response = json_response(&json!({"error": error}));
    *response.status_mut() = status;
    response
}

fn json_response(value: &Value) -> SimResponse {
    new_response("application/json", Either::Left(value.to_string().into()))
}

fn new_response(content_type: &'static str, body: SimBody) -> SimResponse {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
