import asyncio
import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from runner import Context, ToolError


def place(name, country, code, latitude):
    names = {"name": name, "country": country, "country_code": code}
    return names | {"latitude": latitude, "longitude": 0}


PLACES = {
    ("Paris, France", "en"): [place("Paris", "France", "FR", 48)],
    ("London", "en"): [place("London", "Canada", "CA", 43), place("London", "Britain", "GB", 51)],
    ("Москва", "ru"): [place("Москва", "Россия", "RU", 55)],
    ("横浜", "ja"): [place("横浜", "日本", "JP", 35)],
}


def open_meteo(request):
    url = urlsplit(request.path)
    query = dict(parse_qsl(url.query))
    if url.path == "/v1/search":
        found = PLACES.get((query["name"], query["language"]))
        return 200, {}, json.dumps({"results": found} if found else {}).encode()
    assert url.path == "/v1/forecast"
    now = {"temperature_2m": int(query["latitude"]) / 10, "wind_speed_10m": 7.5, "weather_code": 61}
    return 200, {}, json.dumps({"current": now}).encode()


@pytest.fixture
def weather(load, serve, monkeypatch):
    monkeypatch.delenv("RUNNER_GEOCODING_URL", raising=False)
    monkeypatch.delenv("RUNNER_WEATHER_URL", raising=False)

    def ask(city, respond=open_meteo):
        url = serve(respond).url
        context = Context(settings={"geocoding_url": url, "weather_url": f"{url}/v1/forecast"})
        return asyncio.run(load("weather").get_weather(city, context))

    return ask


@pytest.mark.parametrize(
    ("city", "start"),
    [
        ("Paris,France", "Paris, France: 4.8 °C, wind 7.5 km/h, light rain."),
        ("London, UK", "London, Britain: 5.1"),
        ("Москва", "Москва, Россия: 5.5"),
        ("横浜", "横浜, 日本: 3.5"),
    ],
)
def test_a_city_is_found_in_any_script_and_the_source_credited(weather, city, start):
    report = weather(city)
    assert report.startswith(start) and "https://open-meteo.com/" in report


def test_an_unknown_city_is_never_swapped_for_a_namesake(weather):
    with pytest.raises(ToolError, match="Use one of: London, Canada; London, Britain"):
        weather("London, Peru")
    with pytest.raises(ToolError, match="spelling"):
        weather("Nowhere")


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (400, b'{"error": true, "reason": "Bad name"}', "Bad name"),
        (429, b"", "429"),
        (200, b"<html>", "unusable"),
        (200, b'{"results": [{}]}', "unusable"),
    ],
)
def test_a_failing_service_is_explained(weather, status, body, message):
    with pytest.raises(ToolError, match=message):
        weather("Paris", lambda _: (status, {}, body))
