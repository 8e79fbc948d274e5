"""pydantic-ai in its slim install, with no instrumentation."""

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from reading import BASE_URL, KEY, MODEL, STEPS, TASK, read_files

model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=BASE_URL, api_key=KEY))
agent = Agent(model, tools=[read_files])
print(agent.run_sync(TASK, usage_limits=UsageLimits(request_limit=STEPS + 1)).output)
