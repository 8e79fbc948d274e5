"""Current weather from Open-Meteo, whose free service is for non-commercial use."""

import re
from typing import Any
from urllib.parse import urlsplit

from runner import Context, ToolError, tool

GEOCODING_URL = "https://geocoding-api.open-meteo.com"
WEATHER_URL = "https://api.open-meteo.com"
CREDIT = "Weather data by Open-Meteo (https://open-meteo.com/), CC BY 4.0"

# Names are only found in the language that is asked for. The first script that fits decides.
LANGUAGES = {
    "[ぁ-ヿ]": ["ja"],
    "[一-鿿]": ["zh", "ja"],
    "[가-힣]": ["ko"],
    "[іїєґ]": ["uk", "be", "kk"],
    "[Ѐ-ӿ]": ["ru", "uk", "bg", "sr"],
    "[Ά-ώ]": ["el"],
    "[א-ת]": ["he"],
    "[\u0600-\u06ff]": ["ar", "fa", "ur"],
    "[\u0900-\u097f]": ["hi"],
    "[\u0980-\u09ff]": ["bn"],
    "[\u0b80-\u0bff]": ["ta"],
    "[\u0e00-\u0e7f]": ["th"],
    "[\u0530-\u058f]": ["hy"],
    "[\u10a0-\u10ff]": ["ka"],
}
COUNTRY_CODES = {"usa": "us", "uk": "gb", "uae": "ae"}
CONDITIONS = {
    0: "clear",
    1: "mostly clear",
    2: "partly cloudy",
    3: "overcast",
    45: "fog",
    48: "rime fog",
    51: "light drizzle",
    53: "drizzle",
    55: "heavy drizzle",
    56: "freezing drizzle",
    57: "heavy freezing drizzle",
    61: "light rain",
    63: "rain",
    65: "heavy rain",
    66: "freezing rain",
    67: "heavy freezing rain",
    71: "light snow",
    73: "snow",
    75: "heavy snow",
    77: "snow grains",
    80: "light rain showers",
    81: "rain showers",
    82: "heavy rain showers",
    85: "snow showers",
    86: "heavy snow showers",
    95: "thunderstorm",
    96: "thunderstorm with hail",
    99: "thunderstorm with heavy hail",
}


@tool(read_only=True, network="the weather service")
async def get_weather(city: str, context: Context) -> str:
    """Get the current weather in a city."""
    parts = [part.strip() for part in re.split("[,，、]", city) if part.strip()]
    if not parts or len(city) > 200:
        raise ToolError("Give the name of one city.")
    geocoding = _endpoint(context.setting("geocoding_url", GEOCODING_URL), "search")
    forecast = _endpoint(context.setting("weather_url", WEATHER_URL), "forecast")
    try:
        place = await _locate(geocoding, parts)
        reply = await _get(
            forecast,
            latitude=place["latitude"],
            longitude=place["longitude"],
            current="temperature_2m,wind_speed_10m,weather_code",
        )
        now = reply["current"]
        return (
            f"{_label(place)}: {now['temperature_2m']:g} °C, wind {now['wind_speed_10m']:g} km/h, "
            f"{CONDITIONS.get(now['weather_code'], 'conditions unknown')}.\n{CREDIT}"
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ToolError("The weather service sent an unusable reply. Try again later.") from None


def _endpoint(base: str, name: str) -> str:
    """A setting may stop at the host, at /v1, or at the endpoint itself."""
    return f"{base.rstrip('/').removesuffix(f'/{name}').removesuffix('/v1')}/v1/{name}"


async def _locate(url: str, parts: list[str]) -> dict[str, Any]:
    name, *regions = parts
    fitting = (codes for script, codes in LANGUAGES.items() if re.search(script, name.lower()))
    namesakes: list[dict[str, Any]] = []
    for language in next(fitting, ["en"]):
        places = await _search(url, ", ".join(parts), language)
        if regions and not places:  # the service wants a region's exact name, so "UK" fails there
            namesakes = await _search(url, name, language) or namesakes
            places = [place for place in namesakes if all(_lies_in(place, r) for r in regions)]
        if places:
            return places[0]
    known = "; ".join(dict.fromkeys(map(_label, namesakes[:3])))
    advice = f"Use one of: {known}." if known else "Check the spelling, or use its English name."
    raise ToolError(f'No city "{", ".join(parts)}" was found. {advice}')


async def _search(url: str, name: str, language: str) -> list[dict[str, Any]]:
    return list((await _get(url, name=name, count=20, language=language)).get("results") or [])


def _lies_in(place: dict[str, Any], region: str) -> bool:
    region = region.casefold().replace(".", "")
    names = [str(place.get(key, "")).casefold() for key in ("country", "country_code", "admin1")]
    return COUNTRY_CODES.get(region, region) in names


def _label(place: dict[str, Any]) -> str:
    return ", ".join(dict.fromkeys(filter(None, map(place.get, ("name", "admin1", "country")))))


async def _get(url: str, **query: str | float) -> Any:
    import httpx2

    local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")  # never through a proxy
    try:
        async with httpx2.AsyncClient(timeout=15, trust_env=not local) as client:
            response = await client.get(url, params=query)
    except (httpx2.HTTPError, httpx2.InvalidURL):
        raise ToolError("The weather service cannot be reached. Try again later.") from None
    if response.status_code == 400:
        raise ToolError(f"The weather service refused: {str(response.json()['reason'])[:200]}")
    if not response.is_success:
        raise ToolError(f"The weather service gave error {response.status_code}. Try again later.")
    return response.json()
