"""Small jobs for a coding agent. All of them are model-written.

crossdex's prompts were worked out on the EARLIER half and on others like it.
The LATER half was written once the prompts were fixed.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    name: str
    prompt: str
    # Run by `bash -e` in the job's folder, with the agent's last words in $ANSWER.
    check: str
    files: dict[str, str] = field(default_factory=lambda: {"README.md": "A small project.\n"})


UNCHANGED = '[ -z "$(git status --porcelain)" ]'


def says(*words: str) -> str:
    """The answer holds all these words, and no file has changed."""
    return "\n".join([*(f'grep -qiE -- "{word}" <<<"$ANSWER"' for word in words), UNCHANGED])


def python(statements: str) -> str:
    return f"python3 - <<'END'\n{statements}\nEND"


EARLIER = [
    Job(
        "answer/port",
        "Which port does the database use, according to config/services.ini?",
        says("6543"),
        {"config/services.ini": "[web]\nport = 8081\n\n[database]\nhost = db.internal\nport = 6543\n"},
    ),
    Job(
        "answer/licence",
        "What licence is this project under?",
        says("MPL|Mozilla"),
        {
            "package.json": '{\n  "name": "tidepool",\n  "version": "2.4.1",\n  "license": "MPL-2.0"\n}\n',
            "index.js": "module.exports = {};\n",
        },
    ),
    Job(
        "find/class",
        "Where is the class RetryPolicy defined?",
        says("backoff.py"),
        {
            "net/client.py": "from net.backoff import RetryPolicy\n\n\ndef connect():\n    return RetryPolicy()\n",
            "net/backoff.py": "class RetryPolicy:\n    attempts = 3\n",
            "net/dns.py": "def resolve(name):\n    return name\n",
        },
    ),
    Job(
        "find/message",
        'Users see the error "quota exceeded". Which function raises it?',
        says("reserve_space"),
        {
            "store/disk.py": (
                "def free_space(user):\n    return user.limit - user.used\n\n\n"
                "def reserve_space(user, size):\n    if size > free_space(user):\n"
                '        raise ValueError("quota exceeded")\n    user.used += size\n'
            ),
            "store/names.py": "def clean(name):\n    return name.strip()\n",
        },
    ),
    Job(
        "fix/average",
        "average() in stats.py returns the wrong value. Please fix it.",
        python("from stats import *\nassert average([2, 4, 9]) == 5 and spread([1, 5]) == 4"),
        {
            "stats.py": (
                "def average(numbers):\n    return sum(numbers) / (len(numbers) + 1)\n\n\n"
                "def spread(numbers):\n    return max(numbers) - min(numbers)\n"
            )
        },
    ),
    Job(
        "fix/failing-test",
        "python3 test_ages.py fails. Fix the code, not the test.",
        "git diff --quiet test_ages.py\npython3 test_ages.py",
        {
            "ages.py": "def is_adult(age):\n    return age > 18\n\n\ndef is_child(age):\n    return age < 13\n",
            "test_ages.py": (
                "from ages import is_adult, is_child\n\n"
                'assert is_adult(18), "18 is an adult"\nassert not is_adult(17)\nassert is_child(5)\n'
            ),
        },
    ),
    Job(
        "add/python",
        "Add a function is_even(n) to numbers_util.py that says whether n is even.",
        python("from numbers_util import *\nassert is_even(4) and not is_even(7) and double(2) == 4 == square(2)"),
        {"numbers_util.py": "def double(n):\n    return n * 2\n\n\ndef square(n):\n    return n * n\n"},
    ),
    Job(
        "add/shell",
        "lib.sh needs a function called shout that prints its first argument in upper case.",
        '. ./lib.sh\n[ "$(shout abc)" = ABC ]\n[ "$(greet Al)" = "Hello, Al" ]',
        {"lib.sh": 'greet() {\n  echo "Hello, $1"\n}\n'},
    ),
    Job(
        "rename/function",
        "Rename the function get_usr to get_user everywhere in the project.",
        "[ -z \"$(git grep get_usr)\" ]\n" + python("import users, report\nassert users.get_user(1) == report.title(1)"),
        {
            "users.py": 'def get_usr(number):\n    return f"user {number}"\n',
            "report.py": "from users import get_usr\n\n\ndef title(number):\n    return get_usr(number)\n",
        },
    ),
    Job(
        "rename/constant",
        "The constant MAX_N in limits.py should be called MAX_ITEMS. Update its users too.",
        python("import limits, cart\nassert limits.MAX_ITEMS == 20 and limits.MAX_NAME == 64 and cart.is_full([0] * 20)")
        + '\n[ -z "$(git grep -w MAX_N)" ]',
        {
            "limits.py": "MAX_N = 20\nMAX_NAME = 64\n",
            "cart.py": "import limits\n\n\ndef is_full(items):\n    return len(items) >= limits.MAX_N\n",
        },
    ),
    Job(
        "tests/unittest",
        "Run the tests and tell me which one fails. Don't change anything.",
        says("test_title"),
        {
            "words.py": "def upper(text):\n    return text.upper()\n\n\ndef title(text):\n    return text.lower()\n",
            "test_words.py": (
                "import unittest\n\nimport words\n\n\nclass Words(unittest.TestCase):\n"
                '    def test_upper(self):\n        self.assertEqual(words.upper("a"), "A")\n\n'
                '    def test_title(self):\n        self.assertEqual(words.title("ab"), "Ab")\n'
            ),
        },
    ),
    Job(
        "tests/script",
        "Run sh check.sh and say what failed.",
        says("migrations"),
        {
            "check.sh": 'while read -r name state; do echo "$name: $state"; done < .results\nexit 1\n',
            ".results": "lint passed\nmigrations FAILED\ntypes passed\n",
        },
    ),
    Job("chat/greeting", "Good morning!", says("morning|hello|hi|help")),
    Job("chat/question", "What does the abbreviation HTML stand for?", says("hyper ?text markup language")),
]

LATER = [
    Job(
        "answer/retention",
        "For how many days are backups kept? It should be in ops/backup.yaml.",
        says("45"),
        {"ops/backup.yaml": "schedule: nightly\nkeep_days: 45\ncompress: true\n", "ops/alerts.yaml": "after_days: 2\n"},
    ),
    Job(
        "answer/edition",
        "Which Rust edition does this crate use?",
        says("2018"),
        {"Cargo.toml": '[package]\nname = "lantern"\nversion = "0.4.0"\nedition = "2018"\n', "src/lib.rs": "pub mod wick;\n"},
    ),
    Job(
        "find/variable",
        "In which file is the environment variable MAIL_RELAY read?",
        says("outbox.js"),
        {
            "src/inbox.js": "exports.folder = process.env.MAIL_FOLDER;\n",
            "src/outbox.js": "exports.relay = process.env.MAIL_RELAY;\n",
            "src/index.js": 'require("./inbox");\nrequire("./outbox");\n',
        },
    ),
    Job(
        "find/warning",
        'Our log is full of "token is stale". Name the function that prints that.',
        says("refresh_login"),
        {
            "auth.py": (
                'def log_in(user):\n    print("welcome")\n\n\n'
                'def refresh_login(user):\n    if user.age > 3600:\n        print("token is stale")\n'
            ),
            "views.py": "import auth\n\n\ndef home(user):\n    auth.refresh_login(user)\n",
        },
    ),
    Job(
        "fix/discount",
        "discounted(200, 10) in prices.py gives 220, but ten percent off should be 180. Correct that.",
        python("from prices import *\nassert discounted(200, 10) == 180 and discounted(50, 50) == 25 and with_tax(100, 20) == 120"),
        {
            "prices.py": (
                "def with_tax(price, rate):\n    return price * (100 + rate) / 100\n\n\n"
                "def discounted(price, percent):\n    return price + price * percent / 100\n"
            )
        },
    ),
    Job(
        "fix/broken-test",
        "The unit tests broke. Repair the code so that they pass again, and leave the tests as they are.",
        "git diff --quiet test_queue_tools.py\npython3 -m unittest",
        {
            "queue_tools.py": "def first(items):\n    return items[0]\n\n\ndef last(items):\n    return items[len(items)]\n",
            "test_queue_tools.py": (
                "import unittest\n\nfrom queue_tools import first, last\n\n\nclass Ends(unittest.TestCase):\n"
                "    def test_first(self):\n        self.assertEqual(first([4, 5, 6]), 4)\n\n"
                "    def test_last(self):\n        self.assertEqual(last([4, 5, 6]), 6)\n"
            ),
        },
    ),
    Job(
        "add/clamp",
        "Please write clamp(value, low, high) in ranges.py. It keeps value between low and high.",
        python("from ranges import *\nassert [clamp(n, 1, 5) for n in (0, 3, 9)] == [1, 3, 5] and width(2, 7) == 5"),
        {"ranges.py": "def width(low, high):\n    return high - low\n"},
    ),
    Job(
        "add/reset",
        "Give the Counter class a reset method that sets the count back to zero.",
        python("from tally import Counter\nc = Counter()\nc.add()\nassert c.count == 1\nc.reset()\nassert c.count == 0"),
        {
            "tally.py": (
                "class Counter:\n    def __init__(self):\n        self.count = 0\n\n"
                "    def add(self):\n        self.count += 1\n"
            )
        },
    ),
    Job(
        "rename/helper",
        "fmt_dt is a poor name. Call it format_date, wherever it is used.",
        '[ -z "$(git grep fmt_dt)" ]\n' + python("import dates, diary\nassert dates.format_date(3, 4) == diary.heading(3, 4)"),
        {
            "dates.py": 'def fmt_dt(day, month):\n    return f"{day}.{month}."\n',
            "diary.py": "import dates\n\n\ndef heading(day, month):\n    return dates.fmt_dt(day, month)\n",
        },
    ),
    Job(
        "rename/setting",
        "Rename the variable OUT to OUTPUT_DIR in settings.sh and build.sh.",
        '[ -z "$(git grep -w OUT)" ]\ngrep -q OUTPUT_DIR= settings.sh\n[ "$(sh build.sh)" = "dist 30" ]',
        {"settings.sh": "OUT=dist\nTIMEOUT=30\n", "build.sh": '. ./settings.sh\necho "$OUT $TIMEOUT"\n'},
    ),
    Job(
        "tests/which",
        "Do the tests pass? If not, which one is failing? No edits, please.",
        says("test_leap_century"),
        {
            "years.py": "def is_leap(year):\n    return year % 4 == 0\n",
            "test_years.py": (
                "import unittest\n\nfrom years import is_leap\n\n\nclass Years(unittest.TestCase):\n"
                "    def test_leap_plain(self):\n        self.assertTrue(is_leap(2024))\n\n"
                "    def test_leap_century(self):\n        self.assertFalse(is_leap(1900))\n"
            ),
        },
    ),
    Job(
        "tests/smoke",
        "Execute python3 smoke.py and report which service is down.",
        says("billing"),
        {
            "smoke.py": 'import sys\n\nprint(open(".health").read())\nsys.exit(1)\n',
            ".health": "search: up\nbilling: DOWN\nmail: up\n",
        },
    ),
    Job("chat/thanks", "Thanks, that will be all for today.", says("welcome|glad|pleasure|bye|day|help|anytime")),
    Job("chat/question", "Which HTTP status code means Not Found?", says("404")),
]
