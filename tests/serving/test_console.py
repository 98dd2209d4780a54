"""The console, in headless Chromium."""

import itertools
import re
import subprocess
import sys
import threading
from urllib.parse import parse_qs, urlencode

import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse, Response

from streamcf.config import parse_config
from streamcf.errors import ConfigError
from streamcf.events.parse import from_objects
from streamcf.http.keys import Keys
from streamcf.store import inbox

READ, WRITE = "read-0123456789abcdef", "write-0123456789abcdef"
QUICK = {"period": 0.05}
PAGES = ("health", "products", "customers", "cart", "rejected")


@pytest.fixture
def page(page):
    """The console refreshes ten times a second here, and must meet no error of its own."""
    page.add_init_script(
        "const later = setTimeout; setTimeout = (f, ms, ...rest) => later(f, ms === 1000 ? 100 : ms, ...rest)"
    )
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Failed to load" in line.text or errors.append(line.text))
    yield page
    assert errors == []


@pytest.fixture
def site(open_site):
    site = open_site(compaction=QUICK)
    site.engine.start()
    return site


@pytest.fixture
def traffic(site):
    """Purchases keep changing the scores, and Rung 0 keeps going out of stock, so that the rows move."""
    stop = threading.Event()

    def send():
        for number in itertools.takewhile(lambda _: not stop.wait(0.06), itertools.count()):
            bought = [
                {"type": "purchase", "user": f"n{number}", "item": item} for item in ("hub", "r1", "r2")
            ]
            site.engine.ingest([*bought, {"type": "item", "item": "r0", "available": number % 4 < 2}])

    thread = threading.Thread(target=send)
    thread.start()
    yield
    stop.set()
    thread.join()


def address(page):
    return parse_qs(page.evaluate("location.hash.slice(1)"))


def wait_for_refreshes(page, path, count=3):
    for _ in range(count):
        with page.expect_response(f"**/v1/{path}?*"):
            pass


def test_health_follows_the_store_and_nothing_comes_from_other_hosts(site, traffic, page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(site.url)
    expect(page.locator("#state")).to_have_text("Live")
    expect(page.locator("#count-items")).to_have_text("14")
    expect(page.locator("#throughput .peak")).to_have_text(re.compile("peak [1-9]"))
    expect(page.locator("#lag")).to_contain_text("no Kafka")
    site.engine.report(lag=42, kafka_connected=1)
    expect(page.locator("#lag strong")).to_have_text("42")
    assert page.locator("#throughput polyline").get_attribute("points")
    assert all(url.startswith(site.url) for url in urls)


def test_every_click_held_for_100_ms_lands_under_traffic(site, traffic, page):
    page.goto(f"{site.url}/#item=hub")
    expect(page.locator("#similar .product")).to_have_count(10)
    page.evaluate("addEventListener('pointerdown', (event) => (pressed = event.target.ariaLabel))")
    for place in range(10):
        before = set(address(page).get("cart", []))
        # Found and measured in one step, since a row may leave between two.
        box = page.evaluate(
            "n => document.querySelectorAll('#similar button.cart')[n].getBoundingClientRect().toJSON()",
            place % 5,
        )
        page.mouse.click(box["x"] + 20, box["y"] + 10, delay=100)
        rung = re.search(r"\d+", page.evaluate("pressed"))[0]
        assert before ^ set(address(page).get("cart", [])) == {f"r{rung}"}
        page.wait_for_timeout(60)


def test_a_pressed_row_stays_until_it_is_released(site, page):
    page.goto(f"{site.url}/#item=hub")
    page.locator("#similar").get_by_role("link", name="Rung 0").hover()
    page.mouse.down()
    site.engine.ingest([{"type": "item", "item": "r0", "available": False}])
    wait_for_refreshes(page, "similar")
    page.mouse.up()
    expect(page.locator("#product h2")).to_have_text("Rung 0")
    expect(page.locator("#product")).to_contain_text("unavailable")


def test_focus_stays_on_a_row_that_moves_and_on_a_field_being_typed_in(site, page):
    page.goto(f"{site.url}/#item=hub")
    names = page.locator("#similar .name")
    button = page.locator("#similar").get_by_label("Add Rung 0 to the cart")
    button.focus()
    site.engine.ingest([{"type": "purchase", "user": f"n{n}", "item": "r0"} for n in range(12)])
    expect(names.first).to_have_text("Rung 1")
    expect(button).to_be_focused()
    page.keyboard.press("Enter")
    assert address(page)["cart"] == ["r0"]

    search = page.get_by_label("Search by title or id")
    search.press_sequentially("rung 11", delay=60)
    expect(page.locator("#matches .name")).to_have_text(["Rung 11"])
    expect(search).to_be_focused()
    expect(search).to_have_value("rung 11")


def test_selected_text_survives_traffic_and_the_list_goes_on_afterwards(site, traffic, page):
    page.goto(f"{site.url}/#item=hub")
    expect(page.locator("#similar .product")).to_have_count(10)
    copied = page.locator("#similar ol").evaluate(
        "list => (getSelection().selectAllChildren(list), `${getSelection()}`)"
    )
    wait_for_refreshes(page, "status", 5)
    assert page.evaluate("`${getSelection()}`") == copied
    expect(page.locator(".paused")).to_be_visible()
    shown = page.locator("#similar ol").text_content()
    page.evaluate("getSelection().empty()")
    expect(page.locator("#similar ol")).not_to_have_text(shown)


def test_a_found_product_goes_into_the_cart_and_back_retraces_each_step(site, traffic, page):
    page.goto(site.url)
    page.get_by_role("link", name="Products").click()
    page.get_by_label("Search by title or id").fill(" r10 ")
    expect(page.locator("#matches .facts")).to_have_text([re.compile(r"id r10\s*even\s*price 100\.00")])
    page.locator("#matches").get_by_label("Add Rung 10 to the cart").click()
    page.locator("#matches .name").click()
    expect(page.locator("#similar .name").first).to_have_text("Rung 9")
    page.get_by_role("link", name="Cart (1)").click()
    expect(page.locator("#recommend .why").first).to_contain_text("because of Rung 10")
    page.locator("#cart").get_by_label("Remove Rung 10 from the cart").click()
    expect(page.locator("#cart")).to_contain_text("The cart is empty")

    page.go_back()
    expect(page.locator("#cart .name")).to_have_text(["Rung 10"])
    page.go_back()
    expect(page.locator("#product h2")).to_have_text("Rung 10")
    for _ in range(3):
        page.go_back()
    expect(page.get_by_label("Search by title or id")).to_have_value("")
    page.go_back()
    expect(page.locator("#count-items")).to_be_visible()


def test_the_default_models_also_show_what_is_bought_together_and_again(open_site, page):
    site = open_site(config={})
    page.goto(f"{site.url}/#item=r3")
    expect(page.locator("#bought-together .product")).to_have_count(10)
    page.goto(f"{site.url}/#user=fan")
    expect(page.locator("#buy-again .name")).to_have_text(["hub"])
    page.get_by_label("Model").select_option("ratings")
    expect(page.locator("#buy-again")).to_have_count(0)


def test_the_model_chooser_follows_the_address(site, page):
    page.goto(f"{site.url}/#item=hub&model=ratings")
    expect(page.get_by_label("Model")).to_have_value("ratings")
    page.get_by_label("Model").select_option("activity")
    assert address(page)["model"] == ["activity"]
    page.go_back()
    expect(page.get_by_label("Model")).to_have_value("ratings")
    page.goto(f"{site.url}/#item=hub&model=nope")
    expect(page.locator("#similar")).to_contain_text("there is no model 'nope'")


def test_an_unknown_id_says_so_and_a_pasted_one_is_found(site, page):
    site.engine.ingest([{"type": "view", "user": " spaced ", "item": "loner"}])
    page.goto(f"{site.url}/#item=nothing")
    expect(page.locator("#product h2")).to_have_text("Unknown product")
    expect(page.locator("#similar")).to_have_count(0)
    page.goto(f"{site.url}/#item=hub+&cart=hub&cart=nothing")
    expect(page.locator("#similar .name").first).to_have_text("Rung 0")
    page.get_by_role("link", name="Cart (2)").click()
    expect(page.locator("#cart .tag")).to_have_text(["unknown product"])
    page.get_by_role("link", name="Customers").click()
    for typed, latest in ((" fan\t", "hub"), (" spaced ", "loner")):
        page.get_by_label("Customer id").fill(typed)
        expect(page.locator("#history .name")).to_have_text([latest])
    page.get_by_label("Customer id").fill("stranger")
    expect(page.locator("#history")).to_contain_text("This id has no events")


def test_one_customers_data_never_stands_under_anothers_id(site, page):
    page.goto(f"{site.url}/#user=fan")
    expect(page.locator("#history .name")).to_have_text(["hub"])
    held = []
    page.route(re.compile("user=hermit"), lambda route: held.append(route))
    page.get_by_label("Customer id").fill("hermit")
    expect(page.locator("#recommend h2")).to_have_text("Recommended for hermit")
    assert page.locator(".name").count() == 0
    wait_for_refreshes(page, "status", 1)
    for route in held:
        route.continue_()
    expect(page.locator("#history .name")).to_have_text(["loner"])


def test_every_event_match_reason_and_rejection_can_be_reached(site, page):
    returned = {"type": "return", "user": "b11", "item": "r11", "value": 3, "time": "2026-03-02T09:30:00Z"}
    site.engine.ingest([returned, *({"type": f"sale {number}"} for number in range(25))])
    page.goto(f"{site.url}/#user=b11")
    first = re.compile(r"return\s*. 3\s*Rung 11\s*id r11\s*2 Mar 2026, 09:30:00")
    expect(page.locator("#history tbody tr").first).to_have_text(first)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#history .kind")).to_have_text(["purchase"] * 2)
    expect(page.get_by_role("link", name="Next")).to_be_hidden()

    page.goto(f"{site.url}/#user=b4")
    page.get_by_role("button", name="and 4 more").first.click()
    expect(page.locator(".why li")).to_have_count(4)

    for view, rows, count in (("products&q=rung", "#matches .product", 2), ("rejected", ".rejection", 5)):
        page.goto(f"{site.url}/#page={view}")
        page.get_by_role("link", name="Next").click()
        expect(page.locator(rows)).to_have_count(count)
    expect(page.locator(".rejection pre").last).to_have_text('{"type":"sale 0"}')


def test_long_texts_and_markup_stay_whole_text_and_fit_a_phone(open_site, page):
    markup = '"><b id="made">bold</b> & 🎁' + "long" * 60
    events = [
        {"type": "item", "item": "titled", "title": markup, "categories": [markup], "url": "javascript:1"}
    ]
    events += [{"type": "purchase", "user": "both", "item": item} for item in ("titled", markup)]
    site = open_site([*events, {"type": "purchase", "user": markup, "item": markup}])
    site.engine.start()
    site.engine.ingest([{"type": "<b id=made>", "note": "long" * 200}])
    page.set_viewport_size({"width": 390, "height": 800})
    texts = ["Events", markup, f"because of {markup}", f"because of {markup}", "long" * 200]
    for name, text in zip(PAGES, texts, strict=True):
        page.goto(
            f"{site.url}/#{urlencode({'page': name, 'item': 'titled', 'user': markup, 'cart': markup})}"
        )
        expect(page.locator("#page")).to_contain_text(text)
        expect(page.locator("#page")).not_to_contain_text("Loading")
        assert page.locator("#made, [href^=javascript]").count() == 0
        overflowing = (
            "all => all.filter((each) => each.clientWidth && each.scrollWidth > each.clientWidth + 1)"
        )
        assert page.locator("html, body :not(input, svg)").evaluate_all(f"{overflowing}.length") == 0, name


def test_pictures_come_only_from_the_allowed_hosts(open_site, serve_app, page):
    picture = Response(
        '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>', media_type="image/svg+xml"
    )
    allowed, other = serve_app(picture), serve_app(picture)
    site = open_site(http={"image_hosts": [allowed]})
    site.engine.ingest([{"type": "item", "item": "r1", "image": f"{allowed}/r1.svg"}])
    site.engine.ingest([{"type": "item", "item": "r0", "image": f"{other}/r0.svg"}])
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{site.url}/#item=r0")
    expect(page.locator("#similar img")).to_have_js_property("naturalWidth", 9)
    expect(page.locator("#product")).to_contain_text(f'add "{other}" to http.image_hosts')
    assert not any(url.startswith(f"{other}/") for url in urls)
    with pytest.raises(ConfigError, match="image_hosts"):
        parse_config({"http": {"image_hosts": ["cdn.shop.example; script-src *"]}})


def test_a_dead_writer_and_its_waiting_posts_show_on_every_page(site, page):
    page.goto(site.url)
    expect(page.locator("#state")).to_have_text("Live")
    site.engine.close()
    inbox.post(site.path, from_objects([{"type": "item", "item": "r0", "available": False}]))
    expect(page.locator("#state")).to_have_text("Writer down")
    expect(page.locator(".plots")).to_have_class(re.compile("stale"))
    expect(page.locator("main")).not_to_contain_text("All is well")
    page.get_by_role("link", name="Products").click()
    expect(page.locator("#problems")).to_contain_text("1 post will be applied")


def test_a_stopped_broker_shows_within_ten_seconds_and_its_lag_is_unknown(open_site, own_broker, stack, page):
    site = open_site()
    site.engine.close()
    words = [
        "run",
        "--store",
        site.path,
        "--brokers",
        own_broker.address,
        "--topic",
        own_broker.create_topic(),
    ]
    writer = stack.enter_context(subprocess.Popen([sys.executable, "-m", "streamcf", *words]))
    stack.callback(writer.kill)
    page.goto(site.url)
    expect(page.locator("#lag strong")).to_have_text("0")
    expect(page.locator("#state")).to_have_text("Live")
    own_broker.stop()
    expect(page.locator("#state")).to_have_text("Kafka unreachable", timeout=10_000)
    expect(page.locator("#lag")).to_contain_text("unknown")
    assert {"streamcf_lag NaN", "streamcf_kafka_connected 0.0"} < set(
        site.http.get("/metrics").text.split("\n")
    )
    own_broker.start()
    expect(page.locator("#state")).to_have_text("Live")


def test_a_replica_says_when_it_catches_up_and_when_its_lists_stop_coming(site, page):
    site.engine.report(ready=0)
    page.goto(site.url)
    expect(page.locator("#state")).to_have_text("Catching up")
    site.engine.report(ready=1, lists_lag=3)
    expect(page.locator("#problems")).to_contain_text("3 records behind")
    site.engine.report(lists_lag=2)
    expect(page.locator("#state")).to_have_text("Live")


def test_a_hung_server_dims_the_old_figures_until_it_answers(site, page):
    page.add_init_script("const timeout = AbortSignal.timeout; AbortSignal.timeout = (ms) => timeout(ms / 5)")
    page.goto(site.url)
    expect(page.locator("#state")).to_have_text("Live")
    hang, status = threading.Lock(), site.reader.status

    def status_once_released():
        with hang:
            return status()

    site.reader.status = status_once_released
    with hang:
        expect(page.locator("#state")).to_have_text("No answer")
        expect(page.locator("#problems")).to_contain_text("What you see is from")
        expect(page.locator("#page")).to_have_css("opacity", "0.5")
    expect(page.locator("#state")).to_have_text("Live")
    expect(page.locator("#page")).to_have_css("opacity", "1")


def test_an_empty_store_gives_the_next_step_until_events_come(open_site, page):
    site = open_site([], compaction=QUICK)
    site.engine.start()
    page.goto(f"{site.url}/#page=products")
    expect(page.locator("#first-steps")).to_contain_text("streamcf import")
    site.http.post("/v1/events", json={"type": "item", "item": "first"}).raise_for_status()
    expect(page.locator("#matches .name")).to_have_text(["first"])
    expect(page.locator("#first-steps")).to_have_count(0)


def test_a_wrong_key_is_told_and_the_right_one_also_opens_the_api_pages(open_site, page):
    site = open_site(keys=Keys((READ.encode(),), (WRITE.encode(),)))
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(site.url)
    expect(page.get_by_role("alert")).to_have_text("")
    for key, message in (("wrong", "That key is wrong"), (WRITE, "needs the read key"), (f" {READ} ", None)):
        page.get_by_label("read key").fill(key)
        page.get_by_role("button", name="Unlock").click()
        if message:
            expect(page.get_by_role("alert")).to_contain_text(message)
    expect(page.locator("#count-users")).to_have_text("14")

    page.get_by_role("link", name="API").click()
    page.get_by_role("link", name="/v1/similar").click()
    page.get_by_placeholder("item", exact=True).fill("hub")
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"item": "r0"')
    assert all(url.startswith(site.url) for url in urls)


def test_a_page_of_another_origin_is_refused(open_site, serve_app, browser):
    site = open_site()
    with browser.new_page() as page:
        page.goto(serve_app(HTMLResponse("<title>another site</title>")))
        post = "{method: 'POST', mode: 'no-cors', body: new Blob(['[]'])}"
        with page.expect_response(f"{site.url}/v1/events") as posted:
            page.evaluate(f"url => fetch(url, {post}).catch(() => {{}})", f"{site.url}/v1/events")
        assert posted.value.status == 403
        read = page.evaluate("url => fetch(url).then(() => 'read', () => 'refused')", f"{site.url}/v1/status")
        assert read == "refused"
