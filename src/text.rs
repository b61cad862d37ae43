//! What the text formats have in common: their encoding, and the version of those written in TOML.

use serde::Deserialize;
use serde::de::{DeserializeOwned, Error as _};

/// The text of a file: UTF-8, or what its byte order mark says. Invalid bytes become U+FFFD, which a comment may hold.
pub(crate) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Reads a TOML document whose `version` key must be `supported`.
pub(crate) fn versioned_toml<T: DeserializeOwned>(text: &str, supported: u32) -> Result<T, toml::de::Error> {
    #[derive(Deserialize)]
    struct Header {
        version: Option<u32>,
    }

    // The version comes first, so that a newer file is not blamed for its new keys.
    match toml::from_str::<Header>(text)?.version {
        Some(version) if version == supported => toml::from_str(text),
        Some(version) => Err(toml::de::Error::custom(format!(
            "the file has version {version}, but this warpline reads version {supported}"
        ))),
        None => Err(toml::de::Error::custom(format!("the file must begin with `version = {supported}`"))),
    }
}
