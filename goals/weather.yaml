# Needs the network. Weather data by Open-Meteo (https://open-meteo.com/), CC BY 4.0.
# Try another place with --set city=Nairobi.
goal: Get the weather in ${{ city }}, and answer with the temperature.
params: {city: Lisbon}
tools: [get_weather]
# No check can know the weather, so these ask for the call and for the form of the answer.
checks:
  - {called: get_weather}
  - {matches: '\d', hint: Answer with the temperature that get_weather gave.}
limits: {steps: 6}
