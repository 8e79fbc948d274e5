# Only the MCP server knows the answer. `runner tools mcp-parcel` lists what it offers.
goal: Use track_parcel to find parcel 7261, and answer with the city that it is in.
tools: []
mcp:
  parcels: {command: python, args: [servers/parcels.py]}
checks:
  - {called: track_parcel, hint: Call track_parcel with the parcel's number.}
  - {contains: Tallinn, hint: Answer with the city that track_parcel gave.}
limits: {steps: 8}
