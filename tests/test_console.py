"""The console and the sign-up example, in a real Chromium."""

import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import openpyxl
import pytest
from playwright.sync_api import expect, sync_playwright
from servers import ROOT, environment, lines, refusal, serve

from scripts.browser import chromium

MARKUP = "<img src=x onerror=alert(1)>"
BIG = 2**63
CUSTOMERS = f"""Our customers

id;name;city;note
{BIG + 1};Ada Byron;London;first
{BIG + 2};Ada Byron;London;{MARKUP}
3;Grace Hopper;Arlington;
4;Omar Haddad;Tunis;
5;Omar Haddad;Tunis;
6;{MARKUP};Zürich;
"""
ORDERS = f"""order,Customer,City
"A, ""1""
x",Grace Hopper,Arlington
2,Ada Byron,London
3,Omar Haddad,Tunis
4,ADA BYRON,london
5,Wulfric Dray,Quay
6,{MARKUP},Zürich
7,Ada Byron,London
"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it must stop before other modules' tests."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium())


@pytest.fixture
def page(browser):
    """Any fault in a script, or against the page's security policy, fails the test."""
    with closing(browser.new_context()) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda m: m.type == "error" and "Failed to load" not in m.text and faults.append(m.text))
        yield page
        assert faults == []


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    others = '[{"key": "reader", "indexes": ["customers"]}, {"key": "writer", "role": "write"}]'
    keys = {"LIKEWISE_API_KEY": "open sesame", "LIKEWISE_API_KEYS": others}
    with serve(tmp_path_factory.mktemp("demo"), "--demo", **keys) as server:
        server.headers["Authorization"] = "Bearer open sesame"
        yield server


def visit(page, server, place=""):
    page.goto(f"{server.base_url}/#/{place}")


def click(page, label):
    page.get_by_role("button", name=label).click()


def drop(page, name, text, encoding="utf-8"):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": text.encode(encoding)})


def drag(page, name, text):
    script = "([name, text]) => { const d = new DataTransfer(); d.items.add(new File([text], name)); return d; }"
    page.locator(".drop:visible").dispatch_event("drop", {"dataTransfer": page.evaluate_handle(script, [name, text])})


def download(page, label, folder):
    with page.expect_download() as started:
        click(page, label)
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def totals(page, *expected):
    expect(page.locator(".totals b")).to_have_text(list(map(str, expected)))


def answer(page, row, key):
    expect(page.locator("[aria-busy=false] thead .input")).to_have_text(row)
    page.keyboard.press(key)


def match_orders(page):
    drop(page, "orders.csv", ORDERS)
    page.get_by_role("combobox", name="name").select_option("Customer")
    click(page, "Match 7 rows")


def test_two_files_become_a_reviewed_download_and_no_review_is_asked_twice(page, server, name, tmp_path):
    visit(page, server)
    page.get_by_role("link", name="New index").click()
    drag(page, f"{name}.csv", CUSTOMERS)
    page.get_by_label("Compare name").check()
    page.get_by_label("Compare city").check()
    expect(page.get_by_label("Key id")).to_be_checked()
    click(page, "Create index")
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    match_orders(page)
    totals(page, 2, 4, 1)
    expect(page.locator("tbody tr").nth(5)).to_contain_text(MARKUP)

    click(page, "Review 4 rows")
    page.get_by_label("Your name").fill("Noa 1")
    page.get_by_label("Your name").blur()
    expect(page.locator(".comparison")).to_contain_text(MARKUP)
    answer(page, "Row 2 and 1 other", "1")
    answer(page, "Row 3", "u")
    answer(page, "Row 2 and 1 other", "2")
    answer(page, "Row 3", "n")
    expect(page.get_by_text("All reviewed")).to_be_visible()
    totals(page, 5, 0, 2)
    assert page.locator("main img").count() == 0

    ada = str(BIG + 2)
    result = lines(download(page, "Download CSV", tmp_path).read_text("utf-8"))
    assert [line["_Key"] for line in result] == ["3", ada, "", ada, "", "6", ada]
    header, *rows = openpyxl.load_workbook(download(page, "Download xlsx", tmp_path)).active.values
    assert [row[header.index("_Decision")] for row in rows] == [line["_Decision"] for line in result]

    page.reload()
    match_orders(page)
    totals(page, 5, 0, 2)
    click(page, "Decisions")
    expect(page.get_by_role("cell", name="Noa 1")).to_have_count(2)
    page.get_by_role("row").filter(has_text="Omar").get_by_role("button", name="Take back").click()
    expect(page.get_by_role("cell", name="Noa 1")).to_have_count(1)
    assert server.call("GET", f"/v1/indexes/{name}/decisions")["total"] == 1


def test_a_threshold_moves_the_rows_that_the_service_would_move(page, server, name, tmp_path):
    names = [f"{a} {b}" for a in ("Ada", "Grace", "Mei", "Omar", "Noa") for b in ("Byron", "Hopper", "Chen", "Haddad")]
    index = server.load(name, [{"name": text} for text in names], columns=["name"])
    spoilt = [text[:at] + text[at + gap :] for text in names for at in range(5) for gap in range(5)]
    file = "name,_Row\n" + "".join(f"{text},x\n" for text in spoilt) * 200
    visit(page, server, f"indexes/{name}")
    drop(page, "many.csv", file)
    click(page, "Match 100,000 rows")
    expect(page.get_by_role("progressbar")).to_be_visible()
    matched = {}
    for threshold in (90, 51, 100):
        body = {"rows": [{"name": text} for text in spoilt], "accept": {"confidence": threshold / 100}}
        decisions = [result["decision"] for result in server.call("POST", f"{index}/fuzzy-lookup", body)["results"]]
        page.get_by_role("slider").fill(str(threshold))
        totals(page, *(f"{200 * decisions.count(kind):,}" for kind in ("match", "review", "no_match")))
        matched[threshold] = 200 * decisions.count("match")
    expect(page.get_by_text(f"moves {matched[90] - matched[100]:,} rows from match to review")).to_be_visible()
    assert matched[100] < matched[51] and page.locator("tbody tr").count() == 25
    with page.expect_response(lambda response: response.request.method == "DELETE" and response.ok):
        result = lines(download(page, "Download CSV", tmp_path).read_text("utf-8"))
    assert sum(line["new__Decision"] == "match" for line in result) == matched[100]


def test_searching_finds_a_half_typed_name_and_marks_what_differs(page, server, people):
    visit(page, server, "indexes/people")
    click(page, "Search")
    page.get_by_role("searchbox", name="name").press_sequentially("Priya Nat")
    best = page.locator("tbody").first
    expect(best).to_contain_text("Priya Natarajan")
    page.get_by_role("searchbox", name="name").fill("matthew Horris")
    expect(best.locator("mark")).to_have_text(["a"])
    expect(best.locator(".explanation")).to_contain_text("horris")


def test_a_workbook_with_a_title_and_other_names_is_matched_against_replaced_rows(page, server, name, tmp_path):
    server.load(name, [{"id": 1, "name": "Grace Hopper"}], key="id", columns=["name"])
    visit(page, server, f"indexes/{name}")
    click(page, "Manage")
    drag(page, "new.csv", "id,name\n1,Grace Hopper\n2,Ada Byron\n")
    click(page, "Replace rows")
    expect(page.get_by_text("now has 2 rows")).to_be_visible()
    book = openpyxl.Workbook()
    for row in (["March"], [], ["no", "who"], [17, "BYRON, Ada"]):
        book.active.append(row)
    book.save(tmp_path / "march.xlsx")
    click(page, "Match a file")
    page.get_by_label("The file to match").set_input_files(tmp_path / "march.xlsx")
    page.get_by_role("combobox", name="name").select_option("who")
    click(page, "Match 1 row")
    expect(page.locator("tbody")).to_contain_text("Ada Byron")


def test_a_file_is_grouped(page, server, tmp_path):
    visit(page, server, "group")
    file = 'name,city\n"Müller, ""Zoë""",Köln\nGrace Hopper,Arlington\nZOE MÜLLER,Köln\n'
    drop(page, "people.csv", file, "cp1252")
    expect(page.get_by_role("alert")).to_contain_text("encoding")
    page.get_by_label("Encoding").select_option("cp1252")
    page.get_by_label("Compare name").check()
    page.get_by_label("Compare city").check()
    click(page, "Group 3 rows")
    totals(page, 2, 1)
    expect(page.locator("tbody")).to_contain_text('Müller, "Zoë"')
    first, other, same = (
        line["_key_out"] for line in lines(download(page, "Download CSV", tmp_path).read_text("utf-8"))
    )
    assert first == same != other


def test_a_refused_file_is_explained_and_harms_no_index(page, server, people, name):
    visit(page, server, "new")
    drop(page, "people.csv", "id,name\n1,Ada\n1,Grace\n")
    page.get_by_label("Compare name").check()
    page.get_by_label("Key id").check()
    click(page, "Create index")
    expect(page.get_by_role("alert")).to_contain_text("already an index")
    page.get_by_role("textbox", name="Name", exact=True).fill(name)
    click(page, "Create index")
    expect(page.get_by_role("alert")).to_contain_text("Row 2 repeats the key")
    refusal(server.get(f"/v1/indexes/{name}"), 404)
    assert server.call("GET", people)["rows"] == 4


def test_with_the_key_a_table_becomes_an_index_whose_staleness_is_explained(page, demo):
    visit(page, demo, "new")
    page.get_by_label("API key").fill("wrong")
    click(page, "Continue")
    expect(page.get_by_role("alert")).to_have_text("That key is not right.")
    page.get_by_label("API key").fill("open sesame")
    click(page, "Continue")
    with closing(sqlite3.connect(demo.wait_for_log(r"SQLite file (.+?\.db)")[1], isolation_level=None)) as shop:
        shop.execute("CREATE TABLE staff (no INTEGER PRIMARY KEY, name TEXT, desk TEXT)")
        shop.execute("INSERT INTO staff VALUES (1, 'Ada Byron', 'north')")
        click(page, "From a database")
        expect(page.get_by_label("Table").locator("option")).to_have_text(["Choose…", "main.customers", "main.staff"])
        page.get_by_label("Table").select_option("main.staff")
        page.get_by_label("Compare name").check()
        page.get_by_label("Return desk").check()
        click(page, "Create index")
        expect(page.get_by_text("In sync")).to_be_visible()
        assert demo.call("GET", "/v1/indexes/staff/rows/1") == {"no": 1, "name": "Ada Byron", "desk": "north"}
        shop.execute("DROP TABLE staff")
    refusal(demo.post("/v1/indexes/staff/lookup", json={"rows": [], "fresh": True}), 503)
    page.get_by_role("link", name="Indexes").click()
    reason = demo.call("GET", "/v1/indexes/staff")["stale_reason"]
    expect(page.get_by_role("row").filter(has_text="main.staff in")).to_contain_text(f"Stale{reason}")

    page.get_by_role("link", name="staff").click()
    click(page, "Manage")
    page.once("dialog", lambda dialog: dialog.accept())
    click(page, "Delete this index")
    expect(page.get_by_role("heading", name="Indexes")).to_be_visible()
    refusal(demo.get("/v1/indexes/staff"), 404)


def test_a_lesser_key_is_offered_only_what_it_may_do(page, demo):
    demo.call("POST", "/v1/indexes/customers/decisions", {"decisions": [{"row": {"name": "Beth O."}, "is": 4}]})
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    visit(page, demo, "new")
    page.get_by_label("API key").fill("reader")
    click(page, "Continue")
    expect(page.locator("tbody strong")).to_have_text(["customers"])
    expect(page.get_by_role("link", name="New index")).to_have_count(0)
    page.get_by_role("link", name="customers").click()
    expect(page.locator(".tabs button")).to_have_text(["Match a file", "Search", "Decisions"])
    drop(page, "orders.csv", "name,city\nJonh Sward,Redmond\nWulfric Dray,Quay\n")
    click(page, "Match 2 rows")
    page.get_by_role("slider").fill("100")
    expect(page.get_by_text("Reviewing needs a key that may write")).to_be_visible()
    click(page, "Decisions")
    expect(page.get_by_text("Beth O.")).to_be_visible()
    expect(page.get_by_role("button", name="Take back")).to_have_count(0)

    page.get_by_role("link", name="Change key (read)").click()
    page.get_by_label("API key").fill("writer")
    click(page, "Continue")
    click(page, "Decisions")
    click(page, "Take back")
    expect(page.get_by_text("No decisions yet")).to_be_visible()
    click(page, "Manage")
    expect(page.get_by_role("heading", name="Replace all rows")).to_be_visible()
    expect(page.get_by_role("button", name="Delete this index")).to_be_hidden()
    assert refused == []


def test_only_the_consoles_own_files_are_served_without_a_key(demo):
    nobody = {"Authorization": ""}
    assert "default-src 'none'" in demo.get("/", headers=nobody).headers["content-security-policy"]
    tag = demo.get("/console/main.js", headers=nobody).headers["etag"]
    assert demo.get("/console/main.js", headers={"If-None-Match": tag}).status_code == 304
    refusal(demo.get("/console/%2e%2e/auth.py", headers=nobody), 404)


def test_the_sign_up_form_warns_of_a_half_typed_duplicate(page, demo):
    variables = environment(LIKEWISE_URL=str(demo.base_url), LIKEWISE_API_KEY="open sesame", no_proxy="127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "server:app", "--fd", str(listener.fileno())]
        process = subprocess.Popen(command, cwd=ROOT / "examples/signup", env=variables, pass_fds=[listener.fileno()])
        try:
            page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}")
            page.get_by_label("Name").fill("Priya Natarajan")
            page.get_by_label("Street").fill("480 Kes")
            expect(page.get_by_text("already have an account")).to_be_visible()
            page.get_by_label("Name").fill("Wulfric Dray")
            page.get_by_label("Street").fill("9 Osprey Quay")
            expect(page.get_by_text("already have an account")).to_be_hidden()
        finally:
            process.kill()
            process.wait()
