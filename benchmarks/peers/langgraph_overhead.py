"""LangGraph's prebuilt agent, which its docs now take from `langchain`. No checkpointer."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from reading import BASE_URL, KEY, MODEL, STEPS, TASK, read_files

agent = create_agent(ChatOpenAI(model=MODEL, base_url=BASE_URL, api_key=KEY), [read_files])
start = {"messages": [{"role": "user", "content": TASK}]}
print(agent.invoke(start, {"recursion_limit": 2 * STEPS + 5})["messages"][-1].content)
