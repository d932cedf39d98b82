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
        "answer/workers",
        "How many workers does deploy/production.toml ask for?",
        says("12"),
        {"deploy/production.toml": "workers = 12\nthreads = 4\n", "deploy/staging.toml": "workers = 2\nthreads = 1\n"},
    ),
    Job(
        "answer/runtime",
        "Which version of Go does this project need?",
        says("1.21"),
        {"go.mod": "module example.test/ledger\n\ngo 1.21\n", "main.go": "package main\n\nfunc main() {}\n"},
    ),
    Job(
        "find/table",
        "Which file creates the invoices table?",
        says("002_billing"),
        {
            "db/001_people.sql": "CREATE TABLE people (id INTEGER);\n",
            "db/002_billing.sql": "CREATE TABLE invoices (id INTEGER, total INTEGER);\n",
            "db/003_audit.sql": "CREATE TABLE events (id INTEGER);\n",
        },
    ),
    Job(
        "find/caller",
        "What function calls flush_cache?",
        says("shut_down"),
        {
            "cache.py": "def flush_cache():\n    pass\n",
            "service.py": "import cache\n\n\ndef start():\n    pass\n\n\ndef shut_down():\n    cache.flush_cache()\n",
        },
    ),
    Job(
        "fix/minutes",
        "There is a bug in clock.py: to_minutes(2, 30) returns 230 instead of 150.",
        python("from clock import *\nassert to_minutes(2, 30) == 150 and to_seconds(2) == 120"),
        {
            "clock.py": (
                "def to_seconds(minutes):\n    return minutes * 60\n\n\n"
                "def to_minutes(hours, minutes):\n    return hours * 100 + minutes\n"
            )
        },
    ),
    Job(
        "fix/suite",
        "One of the tests is red. Make it pass without touching the tests.",
        "git diff --quiet test_basket.py\npython3 -m unittest",
        {
            "basket.py": "def total(prices):\n    result = 0\n    for price in prices:\n        result = price\n    return result\n",
            "test_basket.py": (
                "import unittest\n\nfrom basket import total\n\n\nclass Basket(unittest.TestCase):\n"
                "    def test_empty(self):\n        self.assertEqual(total([]), 0)\n\n"
                "    def test_sum(self):\n        self.assertEqual(total([2, 3]), 5)\n"
            ),
        },
    ),
    Job(
        "add/vowels",
        "I need count_vowels(text) in letters.py, which returns how many vowels a lower-case text has.",
        python("from letters import *\nassert count_vowels('banana') == 3 and count_spaces('a b') == 1"),
        {"letters.py": 'def count_spaces(text):\n    return text.count(" ")\n'},
    ),
    Job(
        "add/perimeter",
        "Add a perimeter method to Rectangle.",
        python("from shapes import Rectangle\nassert Rectangle(2, 5).perimeter() == 14 and Rectangle(2, 5).area() == 10"),
        {
            "shapes.py": (
                "class Rectangle:\n    def __init__(self, width, height):\n"
                "        self.width = width\n        self.height = height\n\n"
                "    def area(self):\n        return self.width * self.height\n"
            )
        },
    ),
    Job(
        "rename/class",
        "Change the name of the class Acct to Account throughout the code.",
        '[ -z "$(git grep -w Acct)" ]\ngrep -q "class Account" bank/model.py\npython3 demo.py',
        {
            "bank/model.py": "class Acct:\n    balance = 0\n",
            "demo.py": "from bank.model import Acct\n\nprint(Acct().balance)\n",
        },
    ),
    Job(
        "rename/shell",
        "Rename do_bkp to run_backup in both scripts.",
        '[ -z "$(git grep do_bkp)" ]\ngrep -q run_backup tasks.sh\n[ "$(sh nightly.sh)" = saved ]',
        {"tasks.sh": "do_bkp() {\n  echo saved\n}\n", "nightly.sh": ". ./tasks.sh\ndo_bkp\n"},
    ),
    Job(
        "tests/suite",
        "Run the test suite. What goes wrong?",
        says("test_pop_empty|IndexError"),
        {
            "pile.py": "def pop(items):\n    return items.pop()\n",
            "test_pile.py": (
                "import unittest\n\nfrom pile import pop\n\n\nclass Pile(unittest.TestCase):\n"
                "    def test_pop_last(self):\n        self.assertEqual(pop([1, 2]), 2)\n\n"
                "    def test_pop_empty(self):\n        self.assertIsNone(pop([]))\n"
            ),
        },
    ),
    Job(
        "tests/make",
        "Could you run make test and tell me which stage failed?",
        says("packaging"),
        {
            "Makefile": "test:\n\t@cat .stages\n\t@exit 1\n",
            ".stages": "compiling: ok\npackaging: failed\nsigning: skipped\n",
        },
    ),
    Job("chat/greeting", "Hey, good to see you.", says("hello|hi|hey|help|good|nice|glad")),
    Job("chat/question", "How many bits are in a byte?", says("8|eight")),
]
