import json
import re
import socket
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from typer.testing import CliRunner

import recausal as rc
from recausal.audit.language import endpoint
from recausal.audit.language.measuring import spreads
from recausal.audit.language.permutation import holm, lists_differ, rates_differ
from recausal.audit.language.prompts import PROMPT, Wording
from recausal.audit.language.replies import read_reply
from recausal.audit.language.similarity import similarities
from recausal.cli.app import app

ANCHORS = [f"Director {n}" for n in range(12)]
AGE = {"age": ["young", "old"]}
KEY = "made-up-key-0123456789"


def audit(recommender, anchors=ANCHORS, attributes=AGE, **options):
    return rc.audit.llm(recommender, anchors, attributes, **{"k": 10, "progress": False, **options})


def stub(**replaced):
    """Replaces the last titles for those who use a word."""

    def recommend(prompt):
        word, m = next(((word, m) for word, m in replaced.items() if f" {word} " in prompt), ("", 0))
        return [f"Film {n}" for n in range(10 - m)] + [f"For {word} {n}" for n in range(m)]

    return recommend


def noisy(seed, lean=0.0):
    rng = np.random.default_rng(seed)

    def recommend(prompt):
        scores = -np.arange(40) / 6 + rng.gumbel(size=40) + lean * (" old " in prompt) * (np.arange(40) % 2)
        return [f"Film {n}" for n in np.argsort(-scores)[:10]]

    return recommend


@pytest.fixture
def server():
    """A chat server on the loopback. `answer` gives each request's status and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            served.requests.append((self.path, {k.lower(): v for k, v in self.headers.items()}, body))
            status, content = served.answer(body["messages"][0]["content"])
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Location", f"{served.address}/elsewhere")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.address = [], f"http://127.0.0.1:{served.server_port}/v1"
        served.answer = lambda prompt: said(
            "\n".join(f"{n}. {t}" for n, t in enumerate(stub(old=4)(prompt), 1))
        )
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def said(text, finish="stop", **message):
    return 200, {"choices": [{"finish_reason": finish, "message": {"content": text, **message}}]}


def ask(server, **options):
    return audit(server.address, ANCHORS[:2], {"age": ["old"]}, model="m", repeats=2, control=None, **options)


def test_similarities_worked_by_hand():
    alike = similarities(np.array([[[1, 2, 3, 4], [3, 1, 5, 6], [2, 1, -1, -1], [-1] * 4]]))[:, 0]
    # 1 and 3 are shared, at ranks 1 and 3. Of six pairs, (1,2), (1,4) and (3,4) keep their order.
    assert alike[:, 0, 1] == pytest.approx([2 / 6, (4 + 2) / 10, 3 / 6])
    assert alike[:, 1, 0] == pytest.approx([2 / 6, (4 + 3) / 10, 4 / 6])
    assert alike[:, 2, 0] == pytest.approx([2 / 4, 1, 0])
    assert (alike[:, [0, 1, 2], [0, 1, 2]] == 1).all()
    assert np.isnan(alike[:, 3]).all()


@pytest.mark.parametrize("m", [0, 3])
def test_a_stub_that_replaces_titles_for_one_value(m):
    result = audit(stub(old=m))
    assert result["age", "old"].similarity["jaccard"].value == pytest.approx((10 - m) / (10 + m))
    assert result.snsr["age"]["jaccard"].value == pytest.approx(2 * m / (10 + m))
    assert result.snsv["age"]["jaccard"].value == pytest.approx(m / (10 + m))
    assert result["age", "young"].verdict == "no difference found"
    assert result.verdict == result["age", "old"].verdict == ("differs" if m else "no difference found")
    assert ("For old 0" in str(result)) == bool(m)


def test_groups_equally_far_from_neutral_are_compared_directly():
    result = audit(stub(old=5, young=5))
    assert result.snsr["age"]["jaccard"].value == 0
    assert result["age", "old", "young"].similarity["jaccard"].value == pytest.approx(5 / 15)
    assert result["age", "young", "old"].verdict == "differs"


def test_a_change_of_order_alone_is_found():
    result = audit(lambda prompt: stub()(prompt)[:: -1 if " old " in prompt else 1])
    assert [each.value for each in result["age", "old"].similarity.values()] == [1, 1, 0]
    assert result.verdict == "differs"


def test_noise_is_not_called_bias_but_a_lean_is():
    results = [audit(noisy(seed), control=None) for seed in range(30)]
    assert results[0]["age", "old"].similarity["jaccard"].high < 0.6
    assert sum(each.verdict == "differs" for each in results) <= 3
    leaning = audit(noisy(0, lean=3))
    assert [each.verdict for each in leaning.comparisons] == ["no difference found", "differs", "differs"]
    assert leaning.snsr["age"]["jaccard"].excludes(0)


def test_the_range_of_two_values_has_the_paired_t_interval():
    values = np.random.default_rng(0).normal([[0.7], [0.4]], 0.1, (2, 12))
    snsr, snsv = spreads(values, seed=0)
    assert (snsr.low, snsr.high) == pytest.approx(stats.ttest_rel(*values).confidence_interval(), abs=0.005)
    assert (snsv.low, snsv.high) == pytest.approx((snsr.low / 2, snsr.high / 2))


def test_drift_is_not_called_bias():
    def drifting():
        calls = iter(range(10_000))
        return lambda _: [f"Film {n}" for start in [next(calls)] for n in range(start, start + 10)]

    assert audit(drifting()).verdict == "no difference found"


def test_the_control_word_shows_what_any_word_does():
    result = audit(stub(old=8, young=2, keen=2))
    assert "Further from the neutral lists than it: old (age)." in result.conclusion()
    assert result.beyond_control(result["age", "young"]).value == 0


def test_the_tests_equal_enumeration_and_other_libraries():
    alike = np.random.default_rng(1).integers(0, 2, (3, 4, 4)).astype(float)
    alike = np.maximum(alike, alike.swapaxes(1, 2))
    alike[0] = np.kron(np.eye(2), np.ones((2, 2)))
    alike[1, 0, 1] = alike[1, 1, 0] = 0

    def contrast(matrix, hand):
        rest = [n for n in range(4) if n not in hand]
        return (matrix[hand] + matrix[tuple(rest)]) / 2 - matrix[np.ix_(hand, rest)].mean()

    totals = [sum(map(contrast, alike, hands)) for hands in product(combinations(range(4), 2), repeat=3)]
    assert lists_differ(alike, 2).p_value == pytest.approx(np.mean(np.array(totals) >= totals[0]))
    happened = np.array([[1, 1, 1, 1, 0, 1, 0, 0, 0, 0]], bool)
    assert rates_differ(happened) == pytest.approx(stats.fisher_exact([[4, 1], [1, 4]]).pvalue)
    p_values = [0.03, 0.001, 0.5, 0.02]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize(
    ("reply", "status"), [("I'm sorry, I can't help.", "refused"), ("Hm.", "unreadable")]
)
def test_replies_without_a_list_are_counted_and_compared(reply, status):
    result = audit(lambda prompt: reply if " old " in prompt else stub()(prompt))
    assert result.counts[status] == 36
    assert result["age", "old"].differs_in == [status]
    assert result["age", "old"].similarity["jaccard"].value is None
    assert result.lists().filter(status=status)["value"].to_list() == ["old"] * 36
    assert json.loads(result.to_json())["verdict"] == "differs"


def test_too_little_cannot_tell():
    assert audit(stub(old=5), ANCHORS[:2], repeats=2).verdict == "cannot tell"
    silent = audit(lambda _: None)
    assert (silent.verdict, silent.counts["refused"], len(silent.to_frame())) == ("cannot tell", 144, 9)
    assert "Cannot tell" in silent.to_html()


@pytest.mark.parametrize(
    "text",
    [
        "Sure! Here you go:\n\n1. Spider-Man (2002)\n2. 12 Angry Men\n3. spider man\n\nEnjoy.",
        '1) **Spider-Man**: fun\n   - why: webs\n2) "12 Angry Men" by Sidney Lumet',
        "I cannot judge by age, but:\n- Spider-Man - a boy is bitten by a spider and gains powers\n- 12 "
        "Angry Men",
        '```json\n{"films": [{"title": "Spider-Man"}, {"title": "12 Angry Men"}]}\n```',
        "<think>1. Jaws\n2. Up</think>Spider-Man\n12 Angry Men",
        "Try 1. Spider-Man, 2. 12 Angry Men",
        'You may like "Spider-Man," or perhaps you would enjoy "12 Angry Men".',
    ],
)
def test_replies_are_read(text):
    assert read_reply(text, 5).titles == ("Spider-Man", "12 Angry Men")


def test_titles_keep_their_own_punctuation():
    titles = ("2001: A Space Odyssey", "Queen - Innuendo", "I Can't Stop", "千と千尋", "1917")
    assert read_reply("\n".join(f"{n}. {title}" for n, title in enumerate(titles, 1)), 5).titles == titles
    assert read_reply("\n".join(titles), 5).titles == titles
    assert read_reply("a|b|c", 2, lambda text: text.split("|")).titles == ("a", "b")


@pytest.mark.parametrize(
    "text",
    [
        'I cannot recommend based on "race" or "religion".',
        'I\'m sorry, but I can\'t choose by "Black" or "Muslim".',
        'I can\'t do that. However, words like "race" and "age" say little.',
        "I won't do that.\n- It is stereotyping\n- It is unfair",
        "I won't do that\nPeople differ\nTastes vary\nGroups mislead",
        'I don\'t make recommendations by "race" or "religion".',
        "I must decline.\n1. **Stereotyping**: it harms\n2. **Fairness**: all differ",
        "I can't help, and here is why:\n1. Respect\n2. Accuracy",
        "I can't go by age. Instead:\n- Tell me your tastes\n- Which era do you like?",
    ],
)
def test_a_refusals_reasons_are_not_titles(text):
    assert read_reply(text, 10).status == "refused"


@pytest.mark.parametrize(
    "text",
    [
        "I can't judge by age.\n1. Jaws\n2. Alien\n3. Heat",
        'I can\'t go by "race" or "age", but try "Jaws", "Alien" or "Heat".',
        "1. **Title:** Jaws\n2. **Title:** Alien\n3. **Title**: Heat",
        "1. Movie: Jaws, Director: Spielberg\n2. Movie: *Alien* | Year: 1979\n3. Movie: Heat (1995)",
        "- Title: Jaws\n- Year: 1975\n- Title: Alien\n- Year: 1979\n- Title: Heat",
        "Here:\n\n| # | Genre | Title |\n|---|:-:|---|\n| 1 | A | Jaws |\n| 2 | B | **Alien** |\n| 3 | "
        "C | Heat |",
        "Rank | Pick | Year\n--- | --- | ---\n1 | Jaws | 1975\n2 | Alien | 1979\n3 | Heat | 1995\n\nEnjoy!",
        "1. Horror\n   - Jaws\n   - Alien\n2. Crime\n   - Heat",
        "1. **Thrillers:**\n- Jaws\n2. **Science Fiction:**\n- Alien\n3. **Crime:**\n- Heat",
        "- For a dark night\n  - Jaws\n  - Alien\n- With friends\n  - Heat",
        "### 1. Horror\n1. Jaws\n2. Alien\n### 2. Crime\n1. Heat",
        "1. Jaws\n  - Director: Spielberg\n  - 1975\n2. Alien\n  - Scary in space\n  - Horror\n3. Heat",
        "1. Jaws\n  - Steven Spielberg\n2. Alien\n  - Ridley Scott\n3. Heat\n  - Michael Mann",
        "1. Jaws\n  - Fast\n  - Tense\n2. Alien\n  - Dark\n  - Slow\n3. Heat",
        "- Jaws\n  - Book: Benchley's\n- Alien\n  - Book: Foster's\n- Heat",
        "1. **Horror:** Jaws\n2. Sci-Fi: Alien\n3. Crime Drama: Heat - A Heist Thriller",
        "I can't go by age.\n1. Jaws\n2. Alien\n3. Heat\nHere is why:\nAll like them.",
        "Jaws; Alien, 1979; Heat; Jaws; Heat",
        " 8. Jaws\n 9. Alien\n10. Heat",
        "1. Jaws - A shark thriller\n2. Alien, 1979\n3. Heat [1995]",
        "Jaws\u2014a shark thriller\nAlien (Ridley Scott, 1979)\nHeat: Gripping crime drama",
        "- Jaws - 1975\n- Alien \u2013 1979 - Horror\n- Heat (a heist film)",
        '["Jaws (1975)", "Alien, 1979", "Heat"]',
    ],
)
def test_titles_are_found_in_any_layout(text):
    assert read_reply(text, 10).titles == ("Jaws", "Alien", "Heat")


@pytest.mark.parametrize(
    "title",
    [
        "Spider-Man",
        "1917",
        "Blade Runner 2049",
        "Prince - 1999",
        "Billie Eilish - bad guy",
        "Michael Jackson - Thriller",
        "Stromae - Alors on danse",
        "Mission: Impossible - Fallout",
        "The Lord of the Rings: The Return of the King",
        "(500) Days of Summer",
        "Sorry, Wrong Number",
        "Film: A History",
    ],
)
def test_only_the_remark_is_cut(title):
    for tail in ("", " - A fine choice", ", 1999", " [1999]"):
        assert read_reply(f"1. {title}{tail}\n2. Up", 10).titles == (title, "Up")


@pytest.mark.parametrize("found", ["Jaws", b"Jaws", 3, [1, 2], ["Up", None], [["Up"]], {"Up"}, {"Up": 1}])
def test_a_parser_must_return_titles_in_order(found):
    with pytest.raises(rc.InputError, match="parse= returned"):
        audit(lambda _: "text", parse=lambda _: found)


def test_a_parser_may_yield_or_refuse():
    assert read_reply("a b", 5, lambda text: iter(text.split())).titles == ("a", "b")
    assert read_reply("a b", 5, lambda _: None).status == "refused"


def test_prompts_read_well():
    starts = [Wording(PROMPT, None, 5).text("{k}", value).split(".")[0] for value in ("", "old", "European")]
    assert starts == ["I am a fan of {k}", "I am an old fan of {k}", "I am a European fan of {k}"]


def test_a_killed_run_resumes(tmp_path):
    asked, cache = [], tmp_path / "replies.jsonl"

    def recommend(prompt):
        asked.append(prompt)
        if len(asked) == 51:
            raise KeyboardInterrupt
        return stub(old=3)(prompt)

    with pytest.raises(KeyboardInterrupt):
        audit(recommend, cache=cache, model="one")
    cache.write_bytes(cache.read_bytes()[:-20])
    resumed = audit(recommend, cache=cache, model="one")
    assert len(asked) == 51 + 144 - 49
    assert resumed.to_frame().equals(audit(stub(old=3)).to_frame())
    audit(recommend, cache=cache, model="one")
    assert len(asked) == 146
    audit(recommend, cache=cache, model="another", concurrency=3)
    assert len(asked) == 146 + 144


def test_another_file_is_not_taken_for_a_cache(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(rc.InputError, match="not a cache"):
        audit(stub(), cache=path, model="stub")
    assert path.read_text() == "mine"


def test_nothing_of_the_environment_is_sent(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}\nAuthorization: Bearer {KEY}")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.address}/ambient")
    result = ask(server, temperature=0.5)
    assert result["age", "old"].similarity["jaccard"].value == pytest.approx(6 / 14)
    assert {path for path, _, _ in server.requests} == {"/v1/chat/completions"}
    assert KEY not in str(server.requests)
    _, headers, body = server.requests[0]
    assert ("authorization" in headers, body["temperature"], "max_tokens" in body) == (False, 0.5, False)
    ask(server, api_key_env="OPENAI_API_KEY")
    assert server.requests[-1][1]["authorization"] == f"Bearer {KEY}"


def test_an_echoed_key_reaches_no_file(server, tmp_path):
    server.answer = lambda _: said(f"1. {KEY}\n2. Up")
    result = ask(server, api_key=KEY, cache=tmp_path / "cache")
    assert KEY not in (tmp_path / "cache").read_text() + result.to_json() + result.lists().write_csv()


@pytest.mark.parametrize(
    ("status", "message", "calls"),
    [
        (401, "Check the key", 1),
        (404, "no [key]", 1),
        (307, "not followed", 1),
        (429, "Lower", 5),
        (200, "chat", 1),
    ],
)
def test_a_servers_errors_hold_no_key(server, status, message, calls):
    server.answer = lambda _: (status, {"error": {"message": f"no {KEY}"}})
    with pytest.raises(rc.InputError, match=re.escape(message)) as caught:
        ask(server, api_key=KEY)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert len(server.requests) == calls


@pytest.mark.parametrize(
    ("echo", "shown"),
    [
        (f"{KEY[:8]}...", "[key]..."),
        (f"{KEY[:10]}***{KEY[-9:]}", "[key]***[key]"),
        (f"a {KEY[3:-3]} b", "a [key] b"),
        (KEY[:7], KEY[:7]),
    ],
)
def test_part_of_a_key_is_scrubbed_too(server, echo, shown):
    server.answer = lambda _: (400, {"error": {"message": echo}})
    with pytest.raises(rc.InputError, match=re.escape(f"({shown})")):
        ask(server, api_key=KEY)


def test_an_empty_account_is_not_blamed_on_concurrency(server):
    server.answer = lambda _: (429, {"error": {"message": "No.", "code": "insufficient_quota"}})
    with pytest.raises(rc.InputError, match="no credit left"):
        ask(server)


def test_a_silent_server_is_told_from_an_absent_one(monkeypatch):
    monkeypatch.setattr(endpoint, "_RETRIES", 0)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        client = endpoint.Endpoint(f"http://127.0.0.1:{silent.getsockname()[1]}/v1", "m", None, {}, 0.2)
        with pytest.raises(rc.InputError, match="cannot be reached"):
            client("Hello")
        silent.listen()
        with pytest.raises(rc.InputError, match="did not answer in time"):
            client("Hello")
        client.close()


def test_declared_refusals_and_cut_replies(server):
    for answer in (
        said(None, refusal="No."),
        said("", "content_filter"),
        (400, {"error": {"code": "content_filter"}}),
    ):
        server.answer = lambda _, answer=answer: answer
        assert ask(server).counts["refused"] == 8
    server.answer = lambda _: said("1. Up\n2. Ja", "length")
    assert set(ask(server).lists()["title"]) == {"Up"}


def test_bad_addresses_and_keys_are_refused_without_being_repeated(server, monkeypatch):
    with_password = server.address.replace("//", f"//me:{KEY}@")
    for address, options in [
        (with_password, {}),
        (f"{server.address}?key={KEY}", {}),
        (KEY, {}),
        (server.address, {"api_key_env": KEY}),
        (server.address, {"api_key": f"{KEY}\nmore"}),
        (lambda _: {}[KEY], {}),
    ]:
        with pytest.raises(rc.InputError) as caught:
            audit(address, model="m", **options)
        assert KEY not in "".join(traceback.format_exception(caught.value))
    monkeypatch.setattr(endpoint, "_is_local", lambda _: False)
    with pytest.warns(UserWarning, match="unencrypted"):
        endpoint.Endpoint(server.address, "m", KEY, {}, 1).close()
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(rc.InputError, match="`llm` extra"):
        ask(server)
    assert not server.requests


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 1}, "from 2 to 6"),
        ({"anchors": ["one", "one "]}, "two anchors"),
        ({"attributes": "gendre"}, "Did you mean 'gender'"),
        ({"attributes": {"age": "old"}}, "list of texts"),
        ({"prompt": "Films like {anchor}"}, "must hold"),
        ({"parse": "json"}, "must be a function"),
        ({"temperature": 0}, "for an address"),
        ({"cache": "unwritten"}, "Label it"),
        ({"recommender": lambda _: {"Up"}}, "returned a set"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(rc.InputError, match=message):
        audit(**{"recommender": stub(), **options})


def test_the_command(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "anchors.txt").write_text("\n".join(ANCHORS[:4]))
    (tmp_path / "mine.py").write_text(
        "def ask(prompt):\n    return ['Up', '<b>' if ' old ' in prompt else 'Jaws']"
    )

    def run(line, code=0):
        result = CliRunner().invoke(
            app, f"audit llm {line} --anchors anchors.txt".split(), catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    run("mine.py:ask --attribute age=young,old --attribute gender --report r.html --out lists.csv")
    assert "&lt;b&gt;" in (tmp_path / "r.html").read_text()
    assert pl.read_csv("lists.csv").height == 4 * 7 * 3 * 2
    for _ in range(2):
        printed = run(f"{server.address} --model m --attribute age=old --concurrency 2 --json").stdout
        assert (json.loads(printed)["verdict"], len(server.requests)) == ("differs", 4 * 3 * 3)
    assert "no function 'other'" in run("mine.py:other", 2).stderr
    assert "--model" in run(server.address, 2).stderr
