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

use super::dashscope::DashScope;
use super::engine::{Engine, Outcome, Prompt};
use super::{Voice, anthropic, chat, completions, metrics};
use crate::base::clock::Time;

const MOST_BODY_BYTES: usize = 256 << 20;

type Reply = Response<Either<Full<Bytes>, Channel<Bytes>>>;

pub async fn respond(engine: Rc<Engine>, request: Request<Incoming>) -> Result<Reply, Infallible> {
    let config = &engine.config;
    let voice: &'static dyn Voice = match (request.method(), request.uri().path()) {
        (&Method::POST, "/v1/chat/completions") => &chat::Chat,
        (&Method::POST, "/v1/completions") => &completions::Completions,
        (&Method::POST, "/v1/messages") => &anthropic::Anthropic,
        (&Method::POST, "/api/v1/services/aigc/text-generation/generation") => {
            match request.headers().get("x-dashscope-sse").is_some_and(|value| value == "enable") {
                true => &DashScope { stream: true },
                false => &DashScope { stream: false },
            }
        }
        (&Method::POST, "/reset_prefix_cache") => {
            let both =
                request.uri().query().is_some_and(|query| query.contains("reset_external=true"));
            engine.replicas.iter().for_each(|replica| replica.cache.borrow_mut().clear(both));
            return Ok(json_reply(&json!({"success": true})));
        }
        (&Method::GET, "/metrics") => {
            return Ok(typed(
                Response::new(Either::Left(metrics::page(&engine).into())),
                "text/plain",
            ));
        }
        (&Method::GET, "/health") => return Ok(json_reply(&json!({}))),
        (&Method::GET, "/version") => {
            return Ok(json_reply(&json!({"version": env!("CARGO_PKG_VERSION")})));
        }
        (&Method::GET, "/v1/models") => {
            let model = json!({"id": config.model_name, "object": "model", "owned_by": "convbench", "root": config.model_root, "max_model_len": config.context_length});
            return Ok(json_reply(&json!({"object": "list", "data": [model]})));
        }
        _ => return Ok(refusal(StatusCode::NOT_FOUND, "no such endpoint")),
    };
    Ok(answer(engine, voice, request)
        .await
        .unwrap_or_else(|why| refusal(StatusCode::BAD_REQUEST, &why)))
}

async fn answer(
    engine: Rc<Engine>,
    voice: &'static dyn Voice,
    request: Request<Incoming>,
) -> Result<Reply, String> {
    let arrived = Time::now();
    let session = request.headers().get("x-session-id").cloned();
    let body = Limited::new(request.into_body(), MOST_BODY_BYTES)
        .collect()
        .await
        .map_err(|error| error.to_string())?;
    let body: Value = serde_json::from_slice(&body.to_bytes())
        .map_err(|error| format!("the body is not JSON: {error}"))?;
    let prompt = voice.prompt(&body)?;
    let mut outcome = engine.admit(&prompt, session.as_ref().map(HeaderValue::as_bytes))?;
    let replica = outcome.replica;
    let mut reply = if prompt.stream {
        stream(engine, voice, prompt, outcome, arrived)
    } else {
        engine.generate(&mut outcome, arrived, async |_, _| true).await;
        json_reply(&voice.whole(&prompt, &outcome))
    };
    reply.headers_mut().insert("x-replica", replica.into());
    Ok(reply)
}

fn stream(
    engine: Rc<Engine>,
    voice: &'static dyn Voice,
    prompt: Prompt,
    mut outcome: Outcome,
    arrived: Time,
) -> Reply {
    let (mut sender, body) = Channel::new(16);
    tokio::task::spawn_local(async move {
        let emit = async |outcome: &Outcome, position: usize| {
            let mut events =
                if position == 0 { voice.opening(&prompt, outcome) } else { String::new() };
            events += &voice.token(&prompt, &outcome.answer[position]);
            if position + 1 == outcome.answer.len() {
                events += &voice.closing(&prompt, outcome);
            }
            sender.send_data(events.into()).await.is_ok()
        };
        engine.generate(&mut outcome, arrived, emit).await;
    });
    typed(Response::new(Either::Right(body)), "text/event-stream")
}

fn json_reply(value: &Value) -> Reply {
    typed(Response::new(Either::Left(value.to_string().into())), "application/json")
}

fn refusal(status: StatusCode, message: &str) -> Reply {
    let mut reply = json_reply(
        &json!({"error": {"message": message, "type": "invalid_request_error", "code": status.as_u16()}}),
    );
    *reply.status_mut() = status;
    reply
}

fn typed(mut reply: Reply, content_type: &'static str) -> Reply {
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}
