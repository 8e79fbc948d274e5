"""The OpenAI Agents SDK, as its docs set it up for another provider: chat API, tracing off."""

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from reading import BASE_URL, KEY, MODEL, STEPS, TASK, read_files

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=BASE_URL, api_key=KEY))
agent = Agent(name="Reader", model=model, tools=[function_tool(read_files)])
print(Runner.run_sync(agent, TASK, max_turns=STEPS + 1).final_output)
