"""Small jobs for a coding agent. All of them are model-written.

crossdex's prompts were worked out on the EARLIER half. The LATER half was written once the prompts were fixed.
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

LATER: list[Job] = []
