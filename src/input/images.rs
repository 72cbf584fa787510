//! Putting the images that a dataset names into its messages.

use std::io::Read;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use imagesize::ImageType;
use serde_json::{Value, json};

use super::record::Record;
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;

/// A dataset writes this in a message where one of its record's `images` belongs.
pub const PLACE_MARK: &str = "<image>";
/// Servers refuse a far smaller image, and a path may lead to an endless device.
const MOST_IMAGE_BYTES: u64 = 64 << 20;

/// Puts each of a record's `images` in the place of an `<image>` in a user's message. Those that have
/// no such mark open the first question.
pub fn place_images(record: &mut Record, messages: &mut [Message]) -> Result<()> {
    let images = match record.take_first(&["images", "image"]) {
        Value::Array(images) => images,
        Value::Null => return Ok(()),
        image => vec![image],
    };
    let mut parts = images.iter().map(image_part).collect::<Result<Vec<_>>>()?.into_iter();
    let mut questions: Vec<_> = messages.iter_mut().filter(|own| own.role == Role::User).collect();
    for question in questions.iter_mut().filter(|own| own.text().contains(PLACE_MARK)) {
        let mut content = Vec::new();
        for part in take_parts(question) {
            let Some(mut rest) = part["text"].as_str() else {
                content.push(part);
                continue;
            };
            while let Some((before, after)) = rest.split_once(PLACE_MARK)
                && let Some(image) = parts.next()
            {
                content.extend([text_part(before), image]);
                rest = after;
            }
            content.push(text_part(rest));
        }
        question.content = content.into_iter().filter(|part| part["text"] != "").collect();
    }
    if let Some(first) = questions.first_mut()
        && parts.len() > 0
    {
        first.content = parts.chain(take_parts(first)).collect();
    }
    Ok(())
}

/// Embeds each image that is named by a path, which counts from `folder`. A server could not find it.
pub fn embed_images<'a>(
    messages: impl Iterator<Item = &'a mut Message>,
    folder: &Path,
) -> Result<()> {
    let parts = messages.filter_map(|message| message.content.as_array_mut()).flatten();
    for url in parts.filter_map(|part| part.pointer_mut("/image_url/url")) {
        let Some(name) =
            url.as_str().filter(|url| !url.starts_with("data:") && !url.contains("://"))
        else {
            continue;
        };
        let path = folder.join(name);
        let unreadable = |error| {
            cannot_read(&path, &error)
                .hint("put the image there; its path counts from the input's folder")
        };
        if !path.metadata().map_err(unreadable)?.is_file() {
            return Err(Error::input(format!("the image {} is not a file", path.display())));
        }
        let mut bytes = Vec::new();
        let file = std::fs::File::open(&path).map_err(unreadable)?;
        file.take(MOST_IMAGE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        *url = data_url(&bytes).map_err(|error| error.at(path.display()))?.into();
    }
    Ok(())
}

/// Only an image is taken, so that a dataset can't have any other file of this machine sent.
fn data_url(bytes: &[u8]) -> Result<String> {
    let kind = match imagesize::image_type(bytes) {
        _ if bytes.len() as u64 > MOST_IMAGE_BYTES => {
            return Err(Error::input("the image is over 64 MiB"));
        }
        Ok(ImageType::Png) => "png",
        Ok(ImageType::Jpeg) => "jpeg",
        Ok(ImageType::Gif) => "gif",
        Ok(ImageType::Webp) => "webp",
        _ => return Err(Error::input("it is not a PNG, JPEG, GIF or WebP image")),
    };
    Ok(format!("data:image/{kind};base64,{}", STANDARD.encode(bytes)))
}

/// An image is a path or a URL. Hugging Face's Parquet files have its `bytes` instead.
fn image_part(image: &Value) -> Result<Value> {
    let bytes = image["bytes"].as_str().and_then(|text| STANDARD.decode(text).ok());
    let url = match (bytes, image.as_str().or(image["path"].as_str()).or(image["url"].as_str())) {
        (Some(bytes), _) => data_url(&bytes)?,
        (None, Some(url)) => url.to_owned(),
        (None, None) => return Err(Error::input("an image must be a path, a URL or its `bytes`")),
    };
    Ok(image_url_part(&url))
}

fn take_parts(message: &mut Message) -> Vec<Value> {
    match message.content.take() {
        Value::Array(parts) => parts,
        text => vec![text_part(text.as_str().unwrap_or(""))],
    }
}

pub fn image_url_part(url: &str) -> Value {
    json!({"type": "image_url", "image_url": {"url": url}})
}

pub fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}
