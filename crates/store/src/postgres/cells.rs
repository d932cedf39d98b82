//! Values to and from PostgreSQL, whose text cannot hold a NUL. That is stored as `\x01 0`, and
//! `\x01` as `\x01 1`.

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::sql::Cell;

type Converted<T> = Result<T, Box<dyn std::error::Error + Sync + Send>>;

impl ToSql for Cell {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Real(number) => number.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
            Self::Text(text) if text.contains('\0') || text.contains('\x01') => text
                .replace('\x01', "\x011")
                .replace('\0', "\x010")
                .to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, bytes: &[u8]) -> Converted<Self> {
        Ok(match *kind {
            Type::INT8 => Self::Integer(i64::from_sql(kind, bytes)?),
            Type::FLOAT8 => Self::Real(f64::from_sql(kind, bytes)?),
            Type::BYTEA => Self::Bytes(bytes.to_vec()),
            _ => Self::Text(match String::from_sql(kind, bytes)? {
                text if text.contains('\x01') => {
                    text.replace("\x010", "\0").replace("\x011", "\x01")
                }
                text => text,
            }),
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::FLOAT8 | Type::TEXT | Type::BYTEA)
    }
}
