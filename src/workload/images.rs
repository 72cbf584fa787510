//! The tokens that images stand for, where the server does not say.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde_json::Value;

use crate::base::conversation::Message;

/// Unknown if a part is not an image whose data is in the message.
pub fn image_tokens(message: &Message, patch_size: usize) -> Option<u32> {
    let mut others =
        message.content.as_array().into_iter().flatten().filter(|part| !part["text"].is_string());
    others.try_fold(0u32, |total, part| total.checked_add(patches(part, patch_size)?))
}

/// An image counts a token for each.
pub fn patches(part: &Value, patch_size: usize) -> Option<u32> {
    let url = part["image_url"]["url"].as_str().or(part["image_url"].as_str())?;
    let (_, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
    let size = imagesize::blob_size(&STANDARD_PAD_INDIFFERENT.decode(data).ok()?).ok()?;
    size.width.div_ceil(patch_size).checked_mul(size.height.div_ceil(patch_size))?.try_into().ok()
}
