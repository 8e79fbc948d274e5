"""A small MCP server for mcp-parcel.yaml. It knows where three parcels are."""

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

CITIES = {4417: "Rotterdam", 5093: "Lisbon", 7261: "Tallinn"}

server = MCPServer("parcels", log_level="WARNING")


@server.tool()
def track_parcel(number: int) -> str:
    """Find the city that a parcel is in."""
    if number not in CITIES:
        raise ToolError(f"There is no parcel {number}. Check the number.")
    return f"Parcel {number} is in {CITIES[number]}."


if __name__ == "__main__":
    server.run()
