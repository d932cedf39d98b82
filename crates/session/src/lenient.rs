//! Reading the frames of programs that stray from their protocol.
//!
//! A member that is missing or of another type gets its default, and the rest is still read. That
//! works only from a parsed [`Value`], where a failed member leaves nothing half read.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Reads a value, or gives the default if it has another shape.
pub fn read<'v, T: Deserialize<'v> + Default>(value: &'v Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

/// Reads a member in the same way, for serde.
pub fn member<'v, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'v>,
    T: Deserialize<'v> + Default,
{
    Ok(T::deserialize(deserializer).unwrap_or_default())
}

/// Declares structs for [`read`]. Their members are public, and camelCase on the wire. The file must
/// import [`member`].
#[macro_export]
macro_rules! lenient_structs {
    ($(
        $(#[$about:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$about_member:meta])* $member:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[serde(remote = "Self", default, rename_all = "camelCase")]
        $visibility struct $name {$(
            $(#[$about_member])*
            #[serde(deserialize_with = "member")]
            pub $member: $type,
        )*}

        // It never fails, so one stray entry does not cost a list its others.
        impl<'v> serde::Deserialize<'v> for $name {
            fn deserialize<D: serde::Deserializer<'v>>(value: D) -> std::result::Result<Self, D::Error> {
                Ok(Self::deserialize(value).unwrap_or_default())
            }
        }
    )*};
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{member, read};

    lenient_structs! {
        struct Folder {
            name: Option<String>,
            is_open: bool,
            inner: Vec<Folder>,
        }
    }

    #[test]
    fn stray_member_or_entry_costs_only_itself() {
        let inner = json!(["junk", { "name": "kept", "isOpen": "yes" }]);
        let folder: Folder = read(&json!({ "name": 7, "isOpen": true, "inner": inner }));
        let names: Vec<_> = folder.inner.iter().map(|one| one.name.as_deref()).collect();
        assert_eq!((folder.name, folder.is_open), (None, true));
        assert_eq!(names, [None, Some("kept")]);
    }
}
