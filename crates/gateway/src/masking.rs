//! Keeps crossdex's own secrets out of what goes to a provider.

use bytes::Bytes;
use memchr::memmem;
use secrecy::{ExposeSecret, SecretString};

const MASK: &[u8] = b"[secret]";
/// Local servers' manuals give these in place of a key.
const STAND_INS: [&str; 3] = ["sk-no-key-required", "no-key-required", "token-abc123"];

/// Whether a secret can be told from ordinary text. Masking one such as `ollama` would spoil the files that a model reads.
pub fn can_be_masked(secret: &SecretString) -> bool {
    let secret = secret.expose_secret();
    let has = |is_it: fn(&u8) -> bool| secret.as_bytes().iter().any(is_it);
    let shortest = if has(u8::is_ascii_digit) { 8 } else { 12 };
    secret.len() >= shortest && has(u8::is_ascii_alphabetic) && !STAND_INS.contains(&secret)
}

/// The JSON with each of these secrets replaced. `None` if it has none of them.
pub(crate) fn masked<'s>(
    json: &[u8],
    secrets: impl Iterator<Item = &'s SecretString>,
) -> Option<Bytes> {
    let mut masked: Option<Vec<u8>> = None;
    for secret in secrets {
        let quoted = serde_json::json!(secret.expose_secret()).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let with_slashes = escaped.contains('/').then(|| escaped.replace('/', "\\/"));
        for form in [escaped].into_iter().chain(with_slashes.as_deref()) {
            masked = replaced(masked.as_deref().unwrap_or(json), form.as_bytes()).or(masked);
        }
    }
    masked.map(Bytes::from)
}

fn replaced(json: &[u8], secret: &[u8]) -> Option<Vec<u8>> {
    let mut done = Vec::new();
    let mut rest = 0;
    for start in memmem::find_iter(json, secret) {
        // A secret's first letter may look like the end of an escape, as the `n` of `\n` does.
        let slashes = json[..start]
            .iter()
            .rev()
            .take_while(|byte| **byte == b'\\')
            .count();
        if slashes % 2 == 0 {
            done.extend([&json[rest..start], MASK].concat());
            rest = start + secret.len();
        }
    }
    (rest > 0).then(|| [&done, &json[rest..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_however_json_writes_it() {
        let secrets = ["n0t/a\"word", "second-secret"].map(SecretString::from);
        let json = br#"["n0t/a\"word n0t\/a\"word", "\n0t/a\"word", "second-secret"]"#;
        let expected = br#"["[secret] [secret]", "\n0t/a\"word", "[secret]"]"#;
        assert_eq!(masked(json, secrets.iter()).unwrap(), &expected[..]);
        assert_eq!(masked(expected, secrets.iter()), None);
    }

    #[test]
    fn a_stand_in_for_a_key_is_left_alone() {
        for word in [
            "ollama",
            "postgres",
            "lm-studio",
            "not-needed",
            "123456789012",
            "sk-no-key-required",
        ] {
            assert!(!can_be_masked(&word.into()), "{word}");
        }
        assert!(can_be_masked(&"hunter22".into()) && can_be_masked(&"a-long-secret".into()));
    }
}
