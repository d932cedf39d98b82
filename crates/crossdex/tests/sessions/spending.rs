//! The sums that cost limits read, against the rows that they stand for, in both databases.

use crossdex_session::{Time, Tokens};
use crossdex_store::report::{DAY_MS, since};
use crossdex_store::{RequestOutcome, RequestRow, Spender, Store};
use crossdex_testkit::{Postgres, Scratch};

fn row(number: u64, outcome: RequestOutcome, cost: Option<f64>) -> RequestRow {
    RequestRow {
        id: uuid::Uuid::from_u128(number.into()),
        time: Time(since(1).0 - [0, 0, 1, 40][number as usize % 4] * DAY_MS + number),
        model: "m".to_owned(),
        thread: [None, Some("one"), Some("two")][number as usize % 3].map(str::to_owned),
        token: number.is_multiple_of(5).then(|| "ci".to_owned()),
        outcome,
        tokens: Tokens::default(),
        cost,
        took_ms: 0,
        first_token_ms: None,
        repairs: Vec::new(),
        error: None,
        status: None,
    }
}

async fn check(store: &Store, rows: &[RequestRow]) {
    let sum = |counts: fn(&RequestRow) -> bool| {
        rows.iter()
            .filter(|row| counts(row))
            .filter_map(|row| row.cost)
            .sum::<f64>()
    };
    let expected = [
        (Spender::EveryoneToday, sum(|row| row.time >= since(1))),
        (
            Spender::TokenToday("ci".to_owned()),
            sum(|row| row.time >= since(1) && row.token.is_some()),
        ),
        (
            Spender::Thread("one".to_owned()),
            sum(|row| row.thread.as_deref() == Some("one")),
        ),
    ];
    for (spender, dollars) in expected {
        assert!(dollars > 0.0);
        assert_eq!(store.usage.spent(spender).await.unwrap(), dollars);
    }
}

#[tokio::test]
async fn sums_follow_rows_that_are_replaced_repeated_rolled_up_and_copied() {
    let (scratch, postgres) = (Scratch::default(), Postgres::new());
    let file = |name| scratch.path(name).display().to_string();
    let addresses = [file("first.db")]
        .into_iter()
        .chain(postgres.iter().map(Postgres::url));
    let early: Vec<_> = (0..200)
        .map(|number| row(number, RequestOutcome::Unfinished, Some(8.0)))
        .collect();
    let last = |number| {
        row(
            number,
            RequestOutcome::Answered,
            (number % 7 > 0).then_some(number as f64 / 4.0),
        )
    };
    let ended: Vec<_> = (100..300).map(last).collect();
    let mut rows = [&early[..100], &ended].concat();
    let mut earlier: Option<std::sync::Arc<Store>> = None;
    for (round, address) in addresses.chain([file("last.db")]).enumerate() {
        let store = Store::visit(&address.parse().unwrap()).await.unwrap();
        match earlier.replace(store.clone()) {
            Some(source) => drop(source.copy_to(store.clone()).await.unwrap()),
            None => {
                for group in [&early, &ended, &early, &ended] {
                    store.usage.add_requests(group).await.unwrap();
                }
            }
        }
        check(&store, &rows).await;

        let numbers = || (0..60).map(|number| 1000 * (round as u64 + 1) + number);
        let begun: Vec<_> = numbers()
            .map(|number| row(number, RequestOutcome::Unfinished, Some(2.0)))
            .collect();
        let more: Vec<_> = numbers().map(last).collect();
        for group in [&begun, &more, &begun] {
            store.usage.add_requests(group).await.unwrap();
        }
        rows.extend(more);
        check(&store, &rows).await;
        assert!(store.usage.roll_up().await.unwrap());
        check(&store, &rows).await;
    }
}
