//! The worked examples that a constrained model is shown as earlier turns.
//!
//! They have names that few jobs share, so that it copies only their form. Ruby would leak into its Python.

use serde_json::Value;

use super::thread::message;

/// What the model hears, and then what it replies.
const EXAMPLES: &str = r#"
Which timeout does the mailer use?
> {"action":"explore"}
Files:
geo.js
mail.js
> {"action":"search","text":"timeout"}
mail.js
3:const timeout = 45;
> {"thought":"Line 3 sets timeout to 45.","action":"answer","text":"45, set in mail.js."}
Thanks! What is a mutex?
> {"action":"chat","text":"A lock that one thread holds at a time."}
Run the tests and tell me what fails.
> {"action":"test"}
The command failed with code 1:
spacing ok
naming FAILED
> {"thought":"The output says that naming failed.","action":"answer","text":"The test \"naming\" fails."}
area is wrong, and we need a function label(x).
> {"action":"change"}
Files:
geo.js
mail.js
> {"action":"read","path":"geo.js"}
geo.js:
function area(w, h) {
    return w + h;
}
> {"thought":"area must multiply w and h, but it has w + h. So + must become *.","action":"replace","path":"geo.js","old":"return w + h;\n","new":"return w * h;\n"}
Changed geo.js.
> {"thought":"label does not exist yet, so I must append it.","action":"append","path":"geo.js","text":"function label(x) {\n    return \"size \" + x;\n}\n"}
Changed geo.js.
> {"thought":"All is done.","action":"answer","text":"I fixed area and added label."}
Write a script wait.sh that sleeps.
> {"action":"change"}
The files are the same as before.
> {"action":"write","path":"wait.sh","text":"sleep 1\n"}
Created wait.sh.
> {"thought":"All is done.","action":"answer","text":"I wrote wait.sh."}
node mail.js crashes. Make it work.
> {"action":"debug","command":"node mail.js"}
mail.js:
const sender = "me";
send(sendr, 1);

$ node mail.js
The command failed with code 1:
sendr is not defined
> {"thought":"The code has sendr, but the variable is sender.","action":"replace","path":"mail.js","old":"send(sendr, 1);\n","new":"send(sender, 1);\n"}
Changed mail.js.
$ node mail.js
The command succeeded.
> {"thought":"All is done.","action":"answer","text":"I corrected the name sendr."}
"#;
const END: &str = "(Those were examples. The real project begins here.)";

pub(super) fn examples() -> Vec<Value> {
    let mut messages = Vec::new();
    let mut rest = EXAMPLES.trim_start();
    while let Some((heard, after)) = rest.split_once("\n> ") {
        let reply;
        (reply, rest) = after.split_once('\n').unwrap_or((after, ""));
        messages.extend([message("user", heard), message("assistant", reply)]);
    }
    messages.push(message("user", END));
    messages
}
