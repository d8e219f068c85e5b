"""The console and the sign-up example, in real browsers.

All tests run in Chromium, and those marked `firefox` there too. With ALL_BROWSERS=1, all run in both.
"""

import codecs
import io
import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import openpyxl
import pytest
from databases import Session, eventually
from playwright.sync_api import expect, sync_playwright
from servers import ASYNC, ROOT, environment, finished, lines, refusal, serve

from scripts.browser import program_of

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

CONTACTS = """name;city;phone
"Müller, ""Zoë""\";Köln;
Grace Hopper;Arlington;1
ZOE MÜLLER;Köln;2
Grace Hopper;Arlington;3
Omar Haddad;Tunis;4
"""
TWINS = [{"id": at, "name": name} for at, name in enumerate(["Ada Byron", "Omar Haddad", "Mei Chen"] * 2, 1)]

PATIENCE = 30_000
expect.set_options(timeout=PATIENCE)


def pytest_generate_tests(metafunc):
    if "browser" in metafunc.fixturenames:
        both = os.environ.get("ALL_BROWSERS") or metafunc.definition.get_closest_marker("firefox")
        metafunc.parametrize("browser", ["chromium", "firefox"][: 2 if both else 1], indirect=True, scope="module")


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def browser(request, downloads):
    """Playwright keeps an event loop running in this thread, so it must stop before other modules' tests."""
    # That channel speaks WebDriver BiDi, and so needs no build of Playwright's own.
    channel = "moz-firefox" if request.param == "firefox" else None
    with sync_playwright() as playwright:
        program = program_of(request.param)
        yield playwright[request.param].launch(executable_path=program, channel=channel, downloads_path=downloads)


@contextmanager
def somebody(browser):
    """Any fault in a script, or against the page's security policy, fails the test."""
    with closing(browser.new_context()) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: m.type == "error" and "Failed to load" not in m.text and faults.append(m.text))
        yield page
        assert faults == []


@pytest.fixture
def page(browser):
    with somebody(browser) as page:
        yield page


@pytest.fixture(scope="module")
def demo(tmp_path_factory, mariadb):
    others = '[{"key": "reader", "indexes": ["customers"]}, {"key": "writer", "role": "write"}]'
    keys = {"LIKEWISE_API_KEY": "open sesame", "LIKEWISE_API_KEYS": others}
    connection = {"LIKEWISE_CONNECTIONS_SHOP_URL": mariadb.url("shop")}
    with serve(tmp_path_factory.mktemp("demo"), "--demo", **keys, **connection) as server:
        server.headers["Authorization"] = "Bearer open sesame"
        yield server


@pytest.fixture
def shop(mariadb, demo):
    with Session(mariadb.url("shop")) as sql:
        yield sql
        demo.delete("/v1/indexes/buyers")
        sql("DROP TABLE buyers")


def visit(page, server, place=""):
    page.goto(f"{server.base_url}/#/{place}")


def click(page, label):
    page.get_by_role("button", name=label).click()


def follow(page, label):
    page.get_by_role("link", name=label, exact=True).click()


def confirm(page, label, accept=True):
    """Gives what the page has asked."""
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept() if accept else dialog.dismiss()))
    click(page, label)
    return asked[0]


def drop(page, path, text, encoding="utf-8"):
    path.write_text(text, encoding, newline="")
    page.locator("input[type=file]").set_input_files(path)


def drag(page, name, text):
    script = """(target, [name, text]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], name));
        target.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.locator(".drop").evaluate(script, [name, text])


def download(page, folder, label="Download", form="CSV"):
    """Playwright tells of no download in Firefox, so this watches the folder. Gives a workbook or CSV's text."""

    def is_whole():
        files = list(folder.iterdir())
        return len(files) == 1 and files[0].suffix != ".crdownload" and files[0].stat().st_size

    click(page.get_by_role("group", name=label), form)
    eventually(is_whole)
    (path,) = folder.iterdir()
    content = path.read_bytes()
    path.unlink()
    if form == "xlsx":
        return openpyxl.load_workbook(io.BytesIO(content))
    assert content.startswith(codecs.BOM_UTF8)
    return content.decode("utf-8-sig")


def totals(page, *expected):
    expect(page.locator(".totals b")).to_have_text(list(map(str, expected)))


def shows(page, row):
    expect(page.locator(".queue[aria-busy=false] .input")).to_contain_text(row)


def answer(page, row, key):
    shows(page, row)
    page.keyboard.press(key)


def decisions(server, index):
    return server.call("GET", f"{index}/decisions")["decisions"]


def stored(page, server, index, names, view=""):
    run = server.call("POST", f"{index}/runs", {"rows": [{"name": name} for name in names]})["id"]
    visit(page, server, f"runs/{run}{view}")


def fail_once(page, part):
    """A request that follows `page.route` at once sometimes gets past it."""
    script = """(part) => {
        const real = fetch;
        window.fetch = async (path, options) => {
            if (!path.includes(part)) return real(path, options);
            window.fetch = real;
            return Response.json({ detail: "No disk." }, { status: 503 });
        };
    }"""
    page.evaluate(script, part)


def fits(page):
    """Whether every control is within the window's width."""
    return page.evaluate("""() => [...document.querySelectorAll("a, button, select, input")].every((control) => {
        const { left, right } = control.getBoundingClientRect();
        return left >= 0 && right <= document.documentElement.clientWidth;
    })""")


@pytest.mark.firefox
def test_two_files_become_a_reviewed_download_whatever_is_reloaded(browser, page, downloads, server, name, tmp_path):
    visit(page, server)
    follow(page, "New index")
    drag(page, f"{name}.csv", CUSTOMERS)
    page.get_by_label("Compare name").check()
    page.get_by_label("Compare city").check()
    expect(page.get_by_label("Key id")).to_be_checked()
    click(page, "Create index")
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    drop(page, tmp_path / "orders.csv", ORDERS)
    page.get_by_role("combobox", name="name", exact=True).select_option("Customer")
    click(page, "Match 7 rows")
    totals(page, 2, 4, 1)
    expect(page.locator("tbody tr").nth(5)).to_contain_text(MARKUP)
    page.get_by_role("slider").fill("80")
    expect(page.locator(".histogram[aria-busy=false]")).to_contain_text("80%")

    follow(page, "Review 4 rows")
    page.get_by_label("Your name").fill("Noa")
    page.get_by_label("Your name").press("Enter")
    expect(page.locator(".comparison")).to_contain_text(MARKUP)
    answer(page, "Row 2 and 2 others", "1")
    totals(page, 5, 1, 1)
    answer(page, "Row 3", "u")
    answer(page, "Row 2", "s")
    shows(page, "Row 3")
    page.reload()
    shows(page, "Row 3")
    page.go_back()
    expect(page.get_by_text("All rows")).to_be_visible()
    page.go_forward()
    with somebody(browser) as colleague:
        colleague.goto(page.url)
        shows(colleague, "Row 3")
        expect(colleague.get_by_role("slider")).to_have_value("80")
    answer(page, "Row 3", "n")
    click(page, "Go through them again")
    answer(page, "Row 2", "2")
    expect(page.get_by_text("Nothing is left to review")).to_be_visible()
    totals(page, 5, 0, 2)
    expect(page.get_by_text("Rows decided by a person: 4.")).to_be_visible()
    assert page.locator("main img").count() == 0

    result = lines(download(page, downloads))
    ada = result[1]["_Key"]
    assert [line["_Key"] for line in result] == ["3", ada, "", ada, "", "6", ada] and int(ada) - BIG in (1, 2)
    header, *rows = download(page, downloads, form="xlsx").active.values
    assert [row[header.index("_Decision")] for row in rows] == [line["_Decision"] for line in result]

    follow(page, name)
    expect(page.get_by_role("link", name="orders.csv")).to_be_visible()
    follow(page, "Decisions")
    expect(page.get_by_role("cell", name="Noa")).to_have_count(2)
    page.get_by_label("Find a decision").fill("byron")
    expect(page.locator("tbody")).to_have_count(1)
    expect(page.locator("tbody .below")).to_contain_text(f"Key {ada}Ada ByronLondon")


def test_a_double_click_is_one_answer_and_undo_outlasts_another_tab(page, server, name):
    index = server.load(name, TWINS, key="id", columns=["name"])
    stored(page, server, index, ["Ada Byron", "Omar Haddad", "Mei Chen"], "/review")

    def slow_double_click(label, then):
        """The second click comes when the first has had its effect."""
        button = page.get_by_role("button", name=label).first
        button.click()
        then()
        button.evaluate("button => button.dispatchEvent(new MouseEvent('click', { bubbles: true, detail: 2 }))")
        then()

    shows(page, "Row 1")
    slow_double_click("This one", lambda: shows(page, "Row 2"))
    slow_double_click("None of these", lambda: shows(page, "Row 3"))
    totals(page, 1, 1, 1)
    first, second = decisions(server, index)
    server.call("DELETE", f"{index}/decisions/{second['id']}")
    totals(page, 1, 2, 0)
    answer(page, "Row 3", "u")
    answer(page, "Row 2", "u")
    answer(page, "Row 1", "1")
    answer(page, "Row 2", "1")
    shows(page, "Row 3")
    visit(page, server, f"indexes/{name}/decisions")
    slow_double_click("Take back", lambda: expect(page.locator("tbody")).to_have_count(1))
    page.reload()
    assert [each["row"] for each in decisions(server, index)] == [first["row"]]


def test_a_save_that_fails_says_so_and_a_retry_makes_one_decision(page, server, name):
    index = server.load(name, TWINS, key="id", columns=["name"])
    stored(page, server, index, ["Ada Byron", "Omar Haddad"], "/review")

    shows(page, "Row 1")
    page.evaluate("""() => {
        const real = fetch;
        window.fetch = async (path, options) => {
            const reply = await real(path, options);
            if (options.method !== "POST") return reply;
            window.fetch = real;
            throw new TypeError("The reply is lost");
        };
    }""")
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("Your answer may not be saved")
    assert len(decisions(server, index)) == 1
    click(page, "Try again")
    shows(page, "Row 2")
    fail_once(page, "/decisions?")
    page.keyboard.press("n")
    expect(page.get_by_role("alert")).to_contain_text("Your answer was not saved. No disk.")
    answer(page, "Row 2", "n")
    totals(page, 1, 0, 1)
    assert len(decisions(server, index)) == 2


def test_any_row_is_opened_and_any_row_of_the_index_picked_on_any_screen(page, server, name):
    rows = [{"id": at, "name": "John Smith", "desk": f"d{at}"} for at in range(1, 13)]
    index = server.load(name, [*rows, {"id": 13, "name": "William Hale", "desk": "x"}], key="id", columns=["name"])
    stored(page, server, index, ["John Smith", "Qzx"])
    follow(page, "Open row 1")
    expect(page.get_by_role("button", name="This one")).to_have_count(12)
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert fits(page)
    answer(page, "Row 1", "f")
    page.get_by_role("heading", name="Which row").click()
    page.keyboard.press("1")
    answer(page, "Row 1", "Escape")
    click(page.locator(".candidate").filter(has_text="d11"), "This one")
    totals(page, 1, 0, 1)
    answer(page, "Row 1", "Escape")
    follow(page, "Open row 2")
    answer(page, "Row 2", "f")
    page.keyboard.type("Will")
    expect(page.locator(".candidate").first).to_contain_text("William Hale")
    page.get_by_role("searchbox", name="name").fill("")
    page.get_by_label("Exact column").select_option("desk")
    page.get_by_label("Exact value").fill("d12")
    click(page.locator(".candidate").filter(has_text="d12"), "This one")
    totals(page, 2, 0, 0)
    assert [each["is"] for each in decisions(server, index)] == [11, 12]


def test_two_people_share_the_queue_and_are_not_given_the_same_row(browser, page, server, name):
    index = server.load(name, TWINS, key="id", columns=["name"])
    asked = [{"name": text} for text in ["Ada Byron"] * 3 + ["Omar Haddad"] * 2 + ["Mei Chen"]]
    server.call("POST", f"{index}/fuzzy-lookup", {"rows": asked, "queue": True})
    visit(page, server, f"indexes/{name}/queue")
    follow(page, "Start reviewing")
    shows(page, "Ada Byron")
    with somebody(browser) as colleague:
        colleague.goto(page.url)
        answer(colleague, "Omar Haddad", "n")
        shows(colleague, "Mei Chen")
    page.reload()
    answer(page, "Ada Byron", "1")
    totals(page, 1, 5, 0)
    expect(page.get_by_text("Nothing is left")).to_be_visible()
    page.keyboard.press("u")
    answer(page, "Ada Byron", "Escape")
    server.call("DELETE", f"{index}/rows/4")
    server.call("POST", f"{index}/refresh")
    page.reload()
    totals(page, 1, 2, 3)
    follow(page, "Seen once")
    answer(page, "Mei Chen", "2")
    expect(page.get_by_text("Nothing waits")).to_be_visible()


def test_a_slow_service_shows_progress_and_no_old_result_under_new_text(page, server, people):
    held = []
    page.route("**/v1/access?*", lambda route: held.append(route), times=1)
    visit(page, server, "indexes/people/search")
    expect(page.get_by_text("Waiting for the service")).to_be_visible()
    held.pop().continue_()
    page.get_by_role("searchbox", name="name").press_sequentially("Priya Nat")
    best = page.locator("tbody").first
    expect(best).to_contain_text("priya@example.com")
    page.route("**/fuzzy-lookup?*", lambda route: held.append(route), times=1)
    page.get_by_role("searchbox", name="name").fill("matthew Horris")
    expect(page.get_by_text("Searching")).to_be_visible()
    expect(best).to_be_hidden()
    held.pop().continue_()
    expect(best.locator("mark")).to_have_text(["a"])
    expect(best.locator(".explanation")).to_contain_text("horris")


def test_replacing_rows_asks_first_and_its_failure_follows_to_another_page(page, server, name):
    rows = [{"id": at, "name": "Grace Hopper", "phone": "1"} for at in range(3)]
    index, held = server.load(name, rows, key="id", columns=["name"]), []
    visit(page, server, f"indexes/{name}/manage")
    drag(page, "new.csv", "id,who\n1,Grace Hopper\n1,Ada Byron\n")
    click(page, "Replace rows")
    expect(page.get_by_role("alert")).to_contain_text("The index needs name")
    page.get_by_role("combobox", name="name", exact=True).select_option("who")
    assert re.search("(?s)3 rows .* 2 rows .* columns go.*: phone", confirm(page, "Replace rows", accept=False))
    page.route("**/rows?*", lambda route: held.append(route), times=1)
    confirm(page, "Replace rows")
    follow(page, "Jobs")
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    held.pop().continue_()
    expect(page.get_by_role("alert")).to_contain_text("Row 2 repeats the key")
    assert server.call("GET", index)["rows"] == 3
    page.go_back()
    drag(page, "new.csv", "id,name\n1,Grace Hopper\n2,Ada Byron\n")
    confirm(page, "Replace rows")
    expect(page.get_by_text("now has 2 rows")).to_be_visible()


def test_a_sheet_of_another_shape_is_matched_and_a_definition_changed(page, server, name, tmp_path):
    rows = [{"name": "Ada Byron", "street": "12 Alder Road", "city": "London", "born": "1990-12-10"}]
    index = server.load(name, rows, columns=["name", "street", "city", "born"])
    book = openpyxl.Workbook()
    for sheet, first in ((book.active, "Omar"), (book.create_sheet("April"), "Ada")):
        for row in (["Title"], [], ["first", "last", "address", "born"], [first, "Byron", "12 Alder Road, London"]):
            sheet.append(row)
    book.save(tmp_path / "march.xlsx")
    visit(page, server, f"indexes/{name}")
    page.get_by_label("The file to match").set_input_files(tmp_path / "march.xlsx")
    expect(page.get_by_role("alert")).to_contain_text("Choose the Sheet under")
    page.get_by_label("Sheet").select_option("April")
    for label, own in (("name", "first"), ("Part 2 of name", "last"), ("street", "address"), ("city", "address")):
        page.get_by_role("combobox", name=label, exact=True).select_option(own)
    click(page, "Match 1 row")
    totals(page, 1, 0, 0)
    expect(page.locator("tbody td > div").first).to_have_text("Ada Byron")
    run = page.url

    visit(page, server, f"indexes/{name}/definition")
    expect(page.get_by_label("Kind born").locator(":checked")).to_have_text("Found: Date")
    page.get_by_label("Kind name").select_option("organisation")
    page.get_by_label("Compare born").uncheck()
    page.get_by_label("Synonyms").fill("Rd = Way")
    click(page, "Save the definition")
    expect(page.get_by_text("The definition is saved")).to_be_visible()
    status = server.call("GET", index)
    assert (status["kinds"]["name"], len(status["kinds"]), status["rows"]) == ("organisation", 3, 1)
    assert status["definition"]["synonyms"] == [["Rd", "Way"]]
    page.goto(run)
    expect(page.get_by_text("no longer fits")).to_be_visible()
    click(page, "Match again")
    totals(page, 1, 0, 0)


def correct(page, button, *rows):
    for row in rows:
        page.get_by_label(f"Row {row}", exact=True).check()
    click(page, button)


@pytest.mark.firefox
def test_a_file_is_grouped_split_joined_and_downloaded_as_it_came(page, downloads, server, tmp_path):
    visit(page, server, "group")
    drop(page, tmp_path / "people.csv", CONTACTS, "cp1252")
    expect(page.get_by_role("alert")).to_contain_text("choose its Encoding")
    page.get_by_label("Encoding").select_option("cp1252")
    page.get_by_label("Compare name").check()
    page.get_by_label("Compare city").check()
    click(page, "Group 5 rows")
    distinct = page.locator(".totals b").first
    expect(distinct).to_have_text("3")
    expect(page.locator("table")).to_contain_text('Müller, "Zoë"')
    expect(page.get_by_role("columnheader", name="phone")).to_be_visible()
    correct(page, "Split off", 4)
    expect(distinct).to_have_text("4")
    page.get_by_label("Also rows that are alone").check()
    correct(page, "Join their groups", 4, 5)
    expect(distinct).to_have_text("3")
    page.reload()
    click(page, "Undo")
    expect(distinct).to_have_text("4")
    header, *rows = download(page, downloads, "One clean row each").splitlines()
    assert header.startswith("name;city;phone;") and len(rows) == 4 and ";Köln;2;" in "".join(rows)
    page.get_by_role("slider").fill("100")
    expect(page.locator(".histogram[aria-busy=false]")).to_contain_text("100%")
    rows = download(page, downloads, "One clean row each").splitlines()[1:]
    assert len(rows) == int(distinct.inner_text()) >= 4
    page.set_viewport_size({"width": 360, "height": 800})
    assert fits(page)


def test_entities_are_browsed_split_and_joined(page, downloads, server, name):
    rows = [row | {"city": "Zürich", "_Size": 1, "phone": row["id"] if row["id"] > 3 else None} for row in TWINS]
    index = server.load(name, rows, key="id", columns=["name", "city"])
    visit(page, server, f"indexes/{name}/definition")
    page.get_by_label("Find entities").check()
    click(page, "Save the definition")
    follow(page, "Entities")
    click(page, "Resolve now")
    totals(page, 6, 3)
    clean = lines(download(page, downloads, "One clean row each"))
    assert sorted(line["phone"] for line in clean) == ["4", "5", "6"]
    fail_once(page, "/resolve?")
    correct(page, "Split off", 4)
    click(page, "Try again")
    totals(page, 6, 4)
    assert len(decisions(server, index)) == 1
    page.get_by_label("Row 2", exact=True).check()
    page.get_by_label("Find a row").fill("ada byr")
    correct(page, "Join their groups", 4)
    totals(page, 6, 3)
    entities = {row["key"]: row["entity"] for row in server.call("GET", f"{index}/crosswalk")["rows"]}
    assert entities[1] != entities[4] == entities[2] == entities[5]
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("slider").fill("70")
    expect(page.locator(".histogram[aria-busy=false]")).to_contain_text("70%")
    assert server.call("GET", index)["definition"]["resolve"]["accept"] == {"confidence": 0.7}


def test_a_doubtful_member_is_answered_in_the_queue(page, server, name):
    rows = [{"name": "A. Byron", "city": None, "note": note} for note in ("first", "second")]
    rows += [{"name": f"{a} {b}", "city": "York"} for a in ("Omar", "Mei", "Noa") for b in ("Chen", "Haddad")]
    index = server.load(name, rows, columns=["name", "city"], resolve={"min_similarity": 0.1})
    server.call("POST", f"{index}/resolve")
    member = server.call("GET", f"{index}/reviews")["reviews"][0]
    visit(page, server, f"indexes/{name}/queue?review=1")
    answer(page, f"Member {member['member']}", "n")
    expect(page.locator(".totals b").nth(1)).not_to_have_text("0")
    assert decisions(server, index)[0]["apart"] == [member["member"], member["candidates"][0]["key"]]


def test_pipelines_and_jobs_show_their_counts(page, server, people, name):
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": [{"lookup": {"index": "people", "on": ["name"]}}]})
    rows = [{"name": "John Sward"}, {"name": "Nobody"}, {"name": "No one"}]
    finished(server, server.post(f"/v1/pipelines/{name}/run", json={"rows": rows}, headers=ASYNC))
    visit(page, server, "pipelines")
    card = page.locator(".card").filter(has=page.get_by_role("heading", name=name, exact=True))
    expect(card.locator("td")).to_contain_text(["1. lookup", "people", "name", "3", "1"])
    expect(card.locator(".totals p")).to_have_text(["1 match", "2 new"])
    follow(page, "Jobs")
    job = page.get_by_role("row").filter(has_text=f"{name}/run")
    expect(job).to_contain_text("lookup: 1 of 3 settled")
    page.once("dialog", lambda dialog: dialog.accept())
    click(job, "Delete")
    expect(job).to_be_hidden()


def test_a_new_index_is_whole_or_absent(page, server, people, name):
    visit(page, server, "new")
    drag(page, "people.csv", "id,name\n1,Ada\n1,Grace\n")
    page.get_by_label("Compare name").check()
    click(page, "Create index")
    expect(page.get_by_role("alert")).to_contain_text("already an index")
    page.get_by_label("Key id").check()
    page.get_by_role("textbox", name="Name", exact=True).fill(name)
    click(page, "Create index")
    expect(page.get_by_role("alert")).to_contain_text("Row 2 repeats the key")
    refusal(server.get(f"/v1/indexes/{name}"), 404)
    assert server.call("GET", people)["rows"] == 4
    page.get_by_label("Key id").uncheck()
    with page.expect_response(lambda response: response.status == 202):
        click(page, "Create index")
    page.reload()
    eventually(lambda: server.get(f"/v1/indexes/{name}").is_success)
    assert server.call("GET", f"/v1/indexes/{name}")["rows"] == 2


def test_a_mariadb_table_is_indexed_reviewed_and_mended(page, downloads, demo, shop):
    shop("CREATE TABLE buyers (id bigint unsigned PRIMARY KEY, name varchar(50), price decimal(6, 2))")
    shop(f"INSERT INTO buyers VALUES ({BIG + 1}, 'Zoë Müller', 12.50), ({BIG + 2}, 'Zoë Müller', 1)")
    visit(page, demo, "new?from=table")
    page.get_by_label("API key").fill("open sesame")
    click(page, "Continue")
    page.get_by_label("Connection").select_option("shop")
    page.get_by_label("Table").select_option(label="shop.buyers")
    page.get_by_label("Compare name").check()
    page.get_by_label("Return price").check()
    click(page, "Create index")
    expect(page.get_by_text("In sync")).to_be_visible()
    drag(page, "orders.csv", "name\nZoe Muller\n")
    click(page, "Match 1 row")
    follow(page, "Review 1 row")
    click(page.locator(".candidate").filter(has_text="12.50"), "This one")
    totals(page, 1, 0, 0)
    assert lines(download(page, downloads))[0]["_Key"] == str(BIG + 1)

    shop("ALTER TABLE buyers RENAME COLUMN name TO title")
    visit(page, demo, "indexes/buyers/manage")
    click(page, "Refresh")
    expect(page.get_by_role("alert")).to_contain_text("tick other columns under Definition")
    follow(page, "Definition")
    expect(page.get_by_text("No longer in the table")).to_be_visible()
    page.get_by_label("Compare title").check()
    page.get_by_label("Compare name").uncheck()
    click(page, "Save the definition")
    expect(page.get_by_text("The definition is saved")).to_be_visible()

    shop("DELETE FROM buyers")
    follow(page, "Manage")
    click(page, "Refresh")
    expect(page.get_by_role("alert")).to_contain_text("choose “Take it as it is”")
    confirm(page, "Take it as it is")
    expect(page.get_by_text("now has 0 rows")).to_be_visible()


def test_with_the_key_a_stale_index_is_explained_and_deleted(page, demo):
    visit(page, demo)
    page.get_by_label("API key").fill("wrong")
    click(page, "Continue")
    expect(page.get_by_role("alert")).to_have_text("That key is not right.")
    with closing(sqlite3.connect(demo.wait_for_log(r"SQLite file (.+?\.db)")[1], isolation_level=None)) as shop:
        shop.execute("CREATE TABLE staff (no INTEGER PRIMARY KEY, name TEXT)")
        source = {"connection": "demo", "table": "staff", "sync": "poll"}
        demo.call("PUT", "/v1/indexes/staff", {"columns": ["name"], "source": source})
        shop.execute("DROP TABLE staff")
    refusal(demo.post("/v1/indexes/staff/lookup", json={"rows": [], "fresh": True}), 503)
    page.get_by_label("API key").fill("open sesame")
    click(page, "Continue")
    reason = demo.call("GET", "/v1/indexes/staff")["stale_reason"]
    expect(page.get_by_role("row").filter(has_text="staff in")).to_contain_text(f"Stale{reason}")

    follow(page, "staff")
    follow(page, "Manage")
    confirm(page, "Delete this index")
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
    follow(page, "customers")
    expect(page.locator(".tabs a")).to_have_text(["Match a file", "Review queue", "Search", "Decisions", "Definition"])
    drag(page, "orders.csv", "name,city\nJonh Sward,Redmond\nWulfric Dray,Quay\n")
    click(page, "Match 2 rows")
    page.get_by_role("slider").fill("100")
    expect(page.get_by_text("Reviewing needs a key that may write")).to_be_visible()
    follow(page, "customers")
    follow(page, "Definition")
    expect(page.get_by_label("Compare name")).to_be_disabled()
    follow(page, "Decisions")
    expect(page.get_by_text("Beth O.")).to_be_visible()
    expect(page.get_by_role("button", name="Take back")).to_have_count(0)

    follow(page, "Change key (read)")
    page.get_by_label("API key").fill("writer")
    click(page, "Continue")
    click(page, "Take back")
    expect(page.get_by_text("No decisions yet")).to_be_visible()
    follow(page, "Manage")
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
