import base64
import hmac

import pytest

from streamcf.config import Config
from streamcf.errors import ConfigError
from streamcf.http.keys import READ_VARIABLE, WRITE_VARIABLE, Keys
from streamcf.http.server import serving

READ, WRITE = "read-0123456789abcdef", "write-0123456789abcdef"
EVENT = {"type": "view", "user": "u", "item": "hub"}


def statuses(site, headers):
    """Of a read and of a write."""
    site.engine.start()
    read = site.http.get("/v1/recommend", headers=headers)
    assert "access-control-allow-origin" not in read.headers
    return read.status_code, site.http.post("/v1/events", json=EVENT, headers=headers).status_code


def test_each_key_opens_only_its_own_door(open_site):
    site = open_site(keys=Keys((b"an-older-read-key", READ.encode()), (WRITE.encode(),)))
    assert statuses(site, {}) == (401, 401)
    assert statuses(site, {"Authorization": f"Bearer {READ}x"}) == (401, 401)
    assert statuses(site, {"Authorization": f"Bearer {READ}"}) == (200, 403)
    assert statuses(site, {"X-API-Key": WRITE, "Host": "recs.shop.example"}) == (403, 200)


def test_without_a_key_only_paths_that_hold_no_data_answer(open_site):
    http = open_site(keys=Keys((READ.encode(),), (WRITE.encode(),))).http
    paths = ["/", "/docs", "/openapi.json", *http.get("/openapi.json").json()["paths"]]
    open_paths = {path for path in paths if http.get(path).status_code != 401}
    signed = {"/v1/webhooks/shopify", "/v1/webhooks/woocommerce"}
    assert open_paths == {"/", "/docs", "/openapi.json", "/healthz", "/readyz", *signed}


def test_a_webhook_needs_its_signature_and_no_key(open_site, monkeypatch):
    monkeypatch.setenv("STREAMCF_SHOPIFY_SECRET", "the shop's secret")
    monkeypatch.setenv("STREAMCF_WOOCOMMERCE_SECRET", "")
    site = open_site(keys=Keys((READ.encode(),), (WRITE.encode(),)))
    site.engine.start()
    body = b'{"customer": {"id": "fan"}}'

    def post(vendor, secret):
        signature = base64.b64encode(hmac.digest(secret, body, "sha256"))
        headers = dict.fromkeys(("x-shopify-hmac-sha256", "x-wc-webhook-signature"), signature)
        headers |= {"x-shopify-topic": "customers/redact", "x-api-key": WRITE if secret == b"wrong" else ""}
        return site.http.post(f"/v1/webhooks/{vendor}", content=body, headers=headers).status_code

    assert (post("shopify", b"wrong"), post("woocommerce", b"")) == (401, 404)
    assert post("shopify", b"the shop's secret") == 200


def test_a_server_with_only_a_read_key_takes_no_events(open_site):
    site = open_site(keys=Keys(read=(READ.encode(),)))
    assert statuses(site, {}) == (401, 403)
    assert statuses(site, {"X-API-Key": READ}) == (200, 403)


def test_foreign_pages_can_neither_read_nor_post(open_site):
    site = open_site()
    assert statuses(site, {"Origin": site.url, "Sec-Fetch-Site": "same-origin"}) == (200, 200)
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        assert statuses(site, {"Origin": origin}) == (403, 403)
    for relation in ("cross-site", "same-site"):
        assert statuses(site, {"Sec-Fetch-Site": relation}) == (403, 403)
    assert (
        site.http.post("/v1/events", content="{}", headers={"Content-Type": "text/plain"}).status_code == 415
    )


def test_a_keyless_server_answers_only_to_its_own_names(open_site):
    site = open_site(http={"allowed_hosts": ["Recs.internal"]})
    for host in ("localhost:8080", "[::1]:8080", "127.0.0.1", "recs.internal:80"):
        assert statuses(site, {"Host": host}) == (200, 200)
    for host in ("rebound.example:8080", "localhost.rebound.example", "127.0.0.1.rebound.example"):
        assert statuses(site, {"Host": host, "Origin": f"http://{host}"}) == (403, 403)


def test_a_proxy_does_not_open_a_keyless_server_to_the_world(open_site):
    site = open_site(http={"allowed_hosts": ["recs.internal"]})
    for header in ("X-Forwarded-For", "Forwarded", "X-Real-IP"):
        assert statuses(site, {header: "a visitor"}) == (403, 403)
    assert statuses(site, {"X-Forwarded-For": "a visitor", "Host": "recs.internal"}) == (200, 200)


@pytest.mark.parametrize(
    ("host", "read", "write", "cause"),
    [
        ("0.0.0.0", "", "", "needs API keys"),
        ("0.0.0.0", "", WRITE, "needs API keys"),
        ("127.0.0.1", READ, f"{WRITE},{READ}", "must differ"),
        ("127.0.0.1", "hunter2", "", "at least 16"),
    ],
)
def test_unsafe_keys_stop_the_start_and_are_not_printed(tmp_path, monkeypatch, host, read, write, cause):
    monkeypatch.setenv(READ_VARIABLE, read)
    monkeypatch.setenv(WRITE_VARIABLE, write)
    with pytest.raises(ConfigError, match=cause) as caught, serving(tmp_path, Config(), host=host, port=0):
        pass
    assert not any(key in str(caught.value) for key in (READ, WRITE, "hunter2"))
