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
        "For how many days are backups kept? It should be in ops/policy.yaml.",
        says("45"),
        {"ops/policy.yaml": "logs:\n  keep_days: 14\nbackups:\n  keep_days: 45\n  hour: 3\n"},
    ),
    Job(
        "answer/default",
        "What is the default page size in this project?",
        says("25"),
        {
            "api/paging.py": "DEFAULT_PAGE_SIZE = 25\nMAX_PAGE_SIZE = 200\n",
            "api/routes.py": 'ROUTES = ["/orders", "/users"]\n',
        },
    ),
    Job(
        "find/variable",
        "Which file reads the environment variable SMTP_PASSWORD?",
        says("outbox.py"),
        {
            "app/outbox.py": 'import os\n\npassword = os.environ["SMTP_PASSWORD"]\n',
            "app/storage.py": 'import os\n\nfolder = os.environ["DATA_DIR"]\n',
            "app/views.py": "def home():\n    return 200\n",
        },
    ),
    Job(
        "find/function",
        "I can't find where slugify is implemented. Can you?",
        says("strings.js"),
        {
            "lib/strings.js": 'exports.slugify = (text) => text.toLowerCase().replace(/ /g, "-");\n',
            "lib/posts.js": 'const { slugify } = require("./strings");\n\nexports.link = (post) => slugify(post.title);\n',
        },
    ),
    Job(
        "fix/discount",
        "apply_discount(200, 10) in prices.py gives 220, and should give 180. Correct it.",
        python("from prices import *\nassert apply_discount(200, 10) == 180 and add_tax(100, 5) == 105"),
        {
            "prices.py": (
                "def add_tax(price, percent):\n    return price + price * percent / 100\n\n\n"
                "def apply_discount(price, percent):\n    saving = price * percent / 100\n    return price + saving\n"
            )
        },
    ),
    Job(
        "fix/unittest",
        "The unit tests are failing. Please find the bug and fix it.",
        "git diff --quiet test_initials.py\npython3 -m unittest",
        {
            "initials.py": 'def initials(name):\n    return "".join(word[1] for word in name.split())\n',
            "test_initials.py": (
                "import unittest\n\nfrom initials import initials\n\n\nclass Initials(unittest.TestCase):\n"
                '    def test_two_words(self):\n        self.assertEqual(initials("Red Fox"), "RF")\n'
            ),
        },
    ),
    Job(
        "add/clamp",
        "Write clamp(value, low, high) in ranges.py. It returns value, limited to the range from low to high.",
        python("from ranges import *\nassert [clamp(n, 1, 5) for n in (0, 3, 9)] == [1, 3, 5] and width(1, 5) == 4"),
        {"ranges.py": "def width(low, high):\n    return high - low\n"},
    ),
    Job(
        "add/method",
        "Give Counter in counter.py a reset method that sets the count back to 0.",
        python("from counter import Counter\nc = Counter()\nc.increment()\nc.reset()\nassert c.count == 0"),
        {
            "counter.py": (
                "class Counter:\n    def __init__(self):\n        self.count = 0\n\n"
                "    def increment(self):\n        self.count += 1\n"
            )
        },
    ),
    Job(
        "rename/javascript",
        "fmtDate is a poor name. Call it formatDate in every file.",
        '[ -z "$(git grep fmtDate)" ]\ngrep -q formatDate dates.js\nnode banner.js',
        {
            "dates.js": "function fmtDate(day) {\n  return `day ${day}`;\n}\n\nmodule.exports = { fmtDate };\n",
            "banner.js": 'const { fmtDate } = require("./dates");\n\nconsole.log(fmtDate(3));\n',
        },
    ),
    Job(
        "rename/package",
        "Please rename load_cfg to load_config, including all the places that call it.",
        '[ -z "$(git grep load_cfg)" ]\ngrep -q "def load_config" tool/settings.py\npython3 main.py',
        {
            "tool/settings.py": "def load_cfg():\n    return {}\n",
            "tool/worker.py": "from tool import settings\n\n\ndef start():\n    return settings.load_cfg()\n",
            "main.py": "from tool import worker\nfrom tool.settings import load_cfg\n\nprint(load_cfg(), worker.start())\n",
        },
    ),
    Job(
        "tests/folder",
        "Are any tests failing right now? Give me their names.",
        says("test_leap_century"),
        {
            "years.py": "def is_leap(year):\n    return year % 4 == 0\n",
            "tests/test_years.py": (
                "import unittest\n\nfrom years import is_leap\n\n\nclass Years(unittest.TestCase):\n"
                "    def test_leap_plain(self):\n        self.assertTrue(is_leap(2024))\n\n"
                "    def test_leap_century(self):\n        self.assertFalse(is_leap(1900))\n"
            ),
        },
    ),
    Job(
        "tests/node",
        "Please run `node verify.js` and report which check does not pass.",
        says("rounding"),
        {
            "verify.js": (
                "const checks = { sorting: [2, 1].sort()[0] === 1, rounding: 0.1 + 0.2 === 0.3 };\n"
                'for (const [name, ok] of Object.entries(checks)) console.log(name, ok ? "ok" : "not ok");\n'
                "process.exit(1);\n"
            )
        },
    ),
    Job("chat/greeting", "Hi there, how are you?", says("hello|hi|help|well|good|fine")),
    Job("chat/question", "Which HTTP status code means Not Found?", says("404")),
]
