"""Named placements over HTTP and in the console."""

from playwright.sync_api import expect


def test_a_placement_shows_its_answer_and_follows_what_it_earns(open_site, page):
    arms = {"ours": {"query": "similar"}, "control": {"query": "bestsellers"}}
    site = open_site(placements={"page": {"arms": arms, "n": 3}})
    site.engine.start()
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{site.url}/#page=placements&user=fan&item=hub")
    answer = site.http.get("/v1/placements/page?user=fan&item=hub").json()
    expect(page.locator(".results")).to_contain_text(f"the arm {answer['arm']}")
    expect(page.locator(".results .name")).to_have_text(["Rung 0", "Rung 1", "Rung 2"])
    expect(page.locator(".verdict")).to_contain_text("Too little evidence")
    sent = {"user": "fan", "item": "r1", "request": answer["request"], "price": 12.5, "value": 2}
    events = [sent | {"type": kind} for kind in ("impression", "click", "purchase")]
    assert site.http.post("/v1/events", json=events).json()["accepted"] == 3
    expect(page.locator("tr", has_text="Revenue of clicked items")).to_contain_text("25.00", timeout=30_000)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "no placement 'other'" in site.http.get("/v1/placements/other").json()["error"]
