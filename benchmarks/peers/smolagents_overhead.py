"""smolagents' tool-calling agent, with its console output off."""

from reading import BASE_URL, KEY, MODEL, STEPS, TASK, read_files
from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool

model = OpenAIModel(MODEL, api_base=BASE_URL, api_key=KEY)
agent = ToolCallingAgent(
    [tool(read_files)], model, max_steps=STEPS + 1, verbosity_level=LogLevel.OFF
)
print(agent.run(TASK))
