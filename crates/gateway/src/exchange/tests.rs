use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crossdex_translate::{Class, Failure};
use futures_util::future::BoxFuture;
use serde_json::json;

use super::ask;
use crate::IntendedCall;
use crate::{Gateway, GatewaySettings, Origin, Provider, Record, Recorder, RequestEnd};

#[derive(Default)]
struct Refusing(Mutex<Vec<Record>>);

impl Recorder for Refusing {
    fn admit(self: Arc<Self>, call: IntendedCall) -> BoxFuture<'static, Result<(), Failure>> {
        let message = format!("not for {:?}", call.origin.token);
        Box::pin(std::future::ready(Err(Failure::new(
            Class::OutOfMoney,
            message,
        ))))
    }

    fn discard(&self) {}

    fn begin(&self) {}

    fn note_under_way(&self, _: Record) {}

    fn record(&self, record: Record) {
        self.0.lock().unwrap().push(record);
    }
}

#[tokio::test]
async fn request_that_is_not_admitted_is_recorded_and_reaches_no_provider() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let url = format!("http://{}/v1", server.local_addr().unwrap());
    let provider = Provider {
        retries: 0,
        ..Provider::at(url.parse().unwrap())
    };
    let gateway = Gateway::new(GatewaySettings {
        providers: vec![provider],
        ..Default::default()
    })
    .unwrap();
    let recorder = Arc::new(Refusing::default());
    gateway.record_with(recorder.clone());
    let origin = Origin {
        token: Some("one".to_owned()),
        ..Origin::default()
    };

    let refusal = ask(&gateway, origin, &json!({ "model": "m", "input": "hi" }))
        .await
        .unwrap_err();

    assert_eq!(refusal.message, r#"not for Some("one")"#);
    // Only the list of models was asked for.
    while let Ok((mut connection, _)) = server.accept() {
        let mut method = [0; 3];
        std::io::Read::read_exact(&mut connection, &mut method).unwrap();
        assert_eq!(&method, b"GET");
    }
    let records = recorder.0.lock().unwrap();
    let endings: Vec<_> = records.iter().map(|record| record.ending.clone()).collect();
    assert_eq!(endings, [RequestEnd::Failed(refusal.message)]);
}
