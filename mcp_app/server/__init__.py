"""The MCP protocol and its transports."""
